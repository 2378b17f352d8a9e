"""Detecting changes on disk since the last scan, without opening any known file."""

import os
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from facespan._core.errors import InputError
from facespan._core.files import get_stamp
from facespan.io.directories import MEDIA, has_kind
from facespan.io.media_types import RAW_SUFFIXES, MediaType, detect_media_type
from facespan.io.sidecars import find_sidecars, list_takeout_paths
from facespan.library.directories import select_under, walk_directories
from facespan.storage.index import File

MAX_FILES = 1_000_000
_SIDECAR_SUFFIXES = (".xmp", ".XMP", ".json")
_DEVELOPED_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".hif")
"""A camera saves one of these beside a raw file."""


class ChangedFile(NamedTuple):
    path: str
    sidecars: list[str]
    file: File
    """Its content is 0 unless only the sidecar has changed."""


@dataclass
class Changes:
    changed: list[ChangedFile] = field(default_factory=list)
    unchanged_count: int = 0
    deleted: list[str] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)
    """Files that are not there because their disk or their whole directory is not."""
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def detect_changes(
    roots: Sequence[str],
    known: Mapping[str, File],
    is_excluded: Callable[[str], bool],
    gallery: str,
) -> Changes:
    changes, get_mount, sidecars = Changes(), cache(_find_mount), dict[str, list[str]]()
    links, reachable = list[str](), [root for root in roots if os.path.isdir(root)]
    for directory, entries in walk_directories(reachable, is_excluded, changes.notes):
        if entries is None:
            changes.errors.append(f"{directory}: this folder cannot be listed")
            continue
        # The gallery must not be opened: on POSIX, closing it drops other threads' locks.
        sidecars |= _list_media([entry.path for entry in entries if entry.path != gallery], known)
        links += (entry.path for entry in entries if entry.is_symlink())
    # A link to another of the library's photos, as `find` makes, is not one more photo.
    for link in [link for link in links if link in sidecars and _is_alias(link, sidecars)]:
        del sidecars[link]
    if not find_spec("av"):
        videos = [
            path
            for path in sidecars.keys() - known
            if detect_media_type(Path(path)) == MediaType.VIDEO
        ]
        for path in videos:
            del sidecars[path]
        if videos:
            changes.notes.append(f"Videos need facespan's video extra; {len(videos):,} passed over")
    if len(known.keys() | sidecars) > MAX_FILES:
        raise InputError(f"A library holds at most {MAX_FILES:,} photos, and this makes more")
    for path, photo_sidecars in sidecars.items():
        before, stamps = (
            known.get(path),
            (get_stamp(path), " ".join(map(get_stamp, photo_sidecars))),
        )
        if before and (before.stamp, before.sidecar) == stamps:
            changes.unchanged_count += 1
        else:
            content = before.content if before and before.stamp == stamps[0] else 0
            file = File(content, *stamps, get_mount(os.path.dirname(path)))
            changes.changed.append(ChangedFile(path, photo_sidecars, file))
    changes.changed = natsorted(changes.changed, key=lambda change: change.path.casefold())
    is_unreachable = cache(partial(_is_unreachable, roots))
    for path in sorted(select_under(roots, known.keys() - sidecars)):
        is_kept = not is_excluded(path) and is_unreachable(os.path.dirname(path), known[path].mount)
        (changes.unreachable if is_kept else changes.deleted).append(path)
    return changes


def _list_media(paths: Sequence[str], known: Container[str]) -> dict[str, list[str]]:
    """The photos and videos among one directory's files, each with the sidecars that it has."""
    sidecars = {path for path in paths if path.endswith(_SIDECAR_SUFFIXES)}
    media = [p for p in paths if p in known or (p not in sidecars and has_kind(Path(p), MEDIA))]
    parts = [path.lower().rpartition(".") for path in media]
    developed = {stem for stem, dot, suffix in parts if dot + suffix in _DEVELOPED_SUFFIXES}
    media = [
        path
        for path, (stem, dot, suffix) in zip(media, parts, strict=True)
        if not (dot + suffix in RAW_SUFFIXES and stem in developed)
    ]
    if not sidecars:
        return {path: [] for path in media}
    has_json = any(path.endswith(".json") for path in sidecars)
    return {
        path: [
            p
            for p in (*photo_sidecars, *(list_takeout_paths(path) if has_json else ()))
            if p in sidecars
        ]
        for path, photo_sidecars in find_sidecars(media, exists=sidecars.__contains__).items()
    }


def _is_alias(link: str, paths: Container[str]) -> bool:
    return os.path.join(os.path.dirname(link), os.readlink(link)) in paths or (
        os.path.realpath(link) in paths
    )


def _find_mount(directory: str) -> str:
    directory = os.path.realpath(directory)
    while not os.path.ismount(directory) and directory != os.path.dirname(directory):
        directory = os.path.dirname(directory)
    return directory


def _is_unreachable(roots: Sequence[str], directory: str, mount: str) -> bool:
    """An unplugged disk leaves nothing, an empty directory or a dead link where it was."""
    if not os.path.ismount(mount):
        return True
    while not os.path.lexists(directory) and directory not in roots:
        directory = os.path.dirname(directory)
    try:
        # A directory that may be listed but not entered hides all that lies below it.
        is_empty = not os.listdir(directory)
        return not os.access(directory, os.X_OK) or (is_empty and directory in roots)
    except OSError:
        return True
