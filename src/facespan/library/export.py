"""Directories of links to the library's photos, or of copies of them."""

import json
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pathvalidate import sanitize_filename

from facespan._core.errors import InputError, UnreadableError
from facespan._core.files import get_stamp, write_atomically
from facespan._core.progress import track
from facespan.io.text import fold_name
from facespan.library.directories import EXPORT_MANIFEST, select_under
from facespan.library.results import Export, LibraryFace
from facespan.storage.index import File

_MAX_STEM_BYTES = 200
_TIME_TOLERANCE_NS = 2 * 10**9
"""FAT stores times to two seconds."""


class Item(NamedTuple):
    """One file of an export."""

    name: str
    source: str
    stamp: str
    is_copy: bool
    """Whether a copy was asked for. One is also made where no link can be."""


class Origin(NamedTuple):
    """Distinguishes an exported file from an original that the user has moved to its path."""

    source_inode: int
    is_symlink: bool


def link_photos(paths: Iterable[str], directory: Path) -> None:
    """Create links for `find`. Nothing is overwritten or deleted, and missing photos are logged."""
    _create_directory(directory)
    logger, entries = logging.getLogger("facespan"), [*directory.iterdir()]
    linked, allocate = (
        {*map(_get_identity, entries)},
        create_allocator(entry.name for entry in entries),
    )
    if dead_count := sum(not entry.exists() for entry in entries):
        logger.warning(
            f"{directory}: {dead_count:,} earlier links lead nowhere; `export` renews its own"
        )
    for photo in map(Path, dict.fromkeys(paths)):
        if not photo.exists():
            logger.warning(f"{photo}: not linked, since it has moved; connect its disk, or scan")
        elif _get_identity(photo) not in linked:
            _link_or_copy(photo, directory / allocate(photo.stem, photo.suffix))


def export_photos(
    faces: Iterable[LibraryFace], files: Mapping[str, File], token: str, directory: Path, copy: bool
) -> Export:
    """`token` identifies the gallery. The manifest lists each file before it is made."""
    parents = {path.rpartition(os.sep)[0] for path in files}
    if select_under([os.path.realpath(directory)], map(os.path.realpath, parents)):
        raise UnreadableError(directory, "it holds photos of the library; choose another folder")
    _create_directory(directory)
    old_items, origins, old_directories = _read_manifest(directory, token)
    outcome, items, copies = Export(), dict[str, Item](), defaultdict(list)
    for face in faces:
        item = Item(face.name or "", face.path, files[face.path].stamp, copy)
        copies[item.name, files[face.path].content].append(item)
    existing = {
        item: path
        for path, item in old_items.items()
        if _is_unmodified(directory / path, item, origins[path])
    }
    pending = []
    for candidates in copies.values():
        reachable = [item for item in candidates if get_stamp(item.source) == item.stamp]
        if not reachable:
            outcome.errors.append(
                f"{candidates[0].source}: it has moved or changed; connect its disk, or scan"
            )
            # What was exported earlier stays, even if it is now the wrong kind.
            candidates = [
                item._replace(is_copy=kind) for item in candidates for kind in (copy, not copy)
            ]
        if existing_item := next(
            (item for item in reachable or candidates if item in existing), None
        ):
            items[existing.pop(existing_item)] = existing_item
        else:
            pending += reachable[:1]
    outcome.unchanged, outcome.deleted = len(items), len(existing)
    for path in existing.values():
        (directory / path).unlink()
    for path in old_items.keys() - items:
        if os.path.lexists(directory / path):
            outcome.notes.append(f"{directory / path}: changed since it was exported, and left")
    for name in old_directories:
        with suppress(OSError):  # It is not empty.
            (directory / name).rmdir()
    new_items = dict(_allocate_paths(directory, pending, items))
    created = {PurePosixPath(path).parts[0] for path in new_items}
    directories = {name for name in old_directories if (directory / name).exists()}
    directories |= {name for name in created if not (directory / name).exists()}
    origins = {path: origins[path] for path in items}
    origins |= {
        path: Origin(Path(item.source).stat().st_ino, not copy) for path, item in new_items.items()
    }
    manifest = {
        "gallery": token,
        "directories": sorted(directories),
        "files": items | new_items,
        "origins": origins,
    }
    _write_manifest(directory, manifest)
    for path, item in track(new_items.items(), "Exporting", len(new_items)):
        try:
            (target := directory / path).parent.mkdir(exist_ok=True)
            (_copy_file if copy else _link_or_copy)(Path(item.source), target)
            origins[path] = origins[path]._replace(is_symlink=target.is_symlink())
            outcome.added += 1
        except OSError as error:
            outcome.errors.append(f"{directory / path}: {error.strerror}")
    _write_manifest(directory, manifest)
    return outcome


def _write_manifest(directory: Path, manifest: Mapping[str, object]) -> None:
    with write_atomically(directory / EXPORT_MANIFEST) as draft:
        draft.write_text(json.dumps(manifest))


def _read_manifest(
    directory: Path, token: str
) -> tuple[dict[str, Item], dict[str, Origin], list[str]]:
    if not (path := directory / EXPORT_MANIFEST).exists():
        return {}, {}, []
    try:
        manifest = json.loads(path.read_bytes())
        items = {key: Item(*fields) for key, fields in manifest["files"].items()}
        origins = {key: Origin(*manifest["origins"][key]) for key in items}
        directories, owner = manifest["directories"], manifest["gallery"]
        for relative in map(Path, [*items, *directories]):
            if relative.anchor or ".." in relative.parts:
                raise ValueError
    except ValueError, TypeError, LookupError, AttributeError:
        raise UnreadableError(path, "damaged; export to a new folder") from None
    if owner != token:
        raise InputError(f"{directory}: another gallery exports there; choose another folder")
    return items, origins, directories


def _is_unmodified(path: Path, item: Item, origin: Origin) -> bool:
    if path.is_symlink():
        return str(path.readlink()) == item.source
    if origin.is_symlink or not (stamp := get_stamp(str(path))):
        return False
    if path.stat().st_ino == origin.source_inode:  # A hard link, or else the original itself.
        return path.stat().st_nlink > 1
    (size, time), (expected_size, expected_time) = (
        map(int, s.split()) for s in (stamp, item.stamp)
    )
    return size == expected_size and abs(time - expected_time) <= _TIME_TOLERANCE_NS


def _allocate_paths(
    directory: Path, pending: Iterable[Item], items: Mapping[str, Item]
) -> Iterator[tuple[str, Item]]:
    names = {item.name: PurePosixPath(path).parts[0] for path, item in items.items()}
    # A directory that is already there is used, unless it is another person's.
    files = (entry.name for entry in directory.iterdir() if not entry.is_dir())
    allocate_directory, allocators = create_allocator([*names.values(), *files]), {}
    for item in pending:
        if item.name not in allocators:
            name = names[item.name] = names.get(item.name) or allocate_directory(item.name, "")
            allocators[item.name] = create_allocator(
                entry.name for entry in (directory / name).glob("*")
            )
        source = Path(item.source)
        yield f"{names[item.name]}/{allocators[item.name](source.stem, source.suffix)}", item


def create_allocator(reserved: Iterable[str]) -> Callable[[str, str], str]:
    """Return an allocator of file names that are valid and unique on any file system."""
    taken = {*map(fold_name, reserved)}
    counters = defaultdict[str, Iterator[int]](lambda: count(1))

    def allocate_name(stem: str, suffix: str) -> str:
        text = stem.encode(errors="replace").decode().lstrip(". ")
        stem = sanitize_filename(text, "_", max_len=_MAX_STEM_BYTES).rstrip(". ") or "_"
        numbers = counters[fold_name(stem + suffix)]
        names = (f"{stem}-{number}{suffix}" if number > 1 else stem + suffix for number in numbers)
        name = next(name for name in names if fold_name(name) not in taken)
        taken.add(fold_name(name))
        return name

    return allocate_name


def _link_or_copy(source: Path, target: Path) -> None:
    """Windows allows only administrators symbolic links, and exFAT has no links at all."""
    for create_link in (os.symlink, os.link):
        with suppress(OSError):
            return create_link(source, target)
    return _copy_file(source, target)


def _copy_file(source: Path, target: Path) -> None:
    with write_atomically(target) as draft:
        shutil.copyfile(source, draft)
        os.utime(draft, ns=(source.stat().st_mtime_ns,) * 2)


def _create_directory(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise UnreadableError(directory, "not a folder")
    directory.mkdir(parents=True, exist_ok=True)


def _get_identity(path: Path) -> object:
    """Return a key that is equal for a file and all links to it."""
    return ((status := path.stat()).st_dev, status.st_ino) if path.exists() else path.resolve()
