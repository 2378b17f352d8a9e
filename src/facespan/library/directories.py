"""Walking a library's directories, without those that hold no originals."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from natsort import natsorted

from facespan.io.directories import is_hidden

EXPORT_MANIFEST = ".facespan-export.json"

_GENERATED_NAME = re.compile(
    r"#(recycle|snapshot)|@(recycle|recently-snapshot|__thumb|transcode|sharebin|tmp)|@gmt-[\d.-]+"
    r"|~snapshot|recycler|recycled|system volume information|lost\+found|network trash folder"
    r"|backups\.backupdb|ipod photo cache|captureone|.*\.(lrdata|cosessiondb)",
    re.IGNORECASE,
)
"""Trash, snapshots and previews, as network storage and photo programs name them."""
_PACKAGE_NAME = re.compile(r".*\.(photoslibrary|photolibrary|aplibrary|lrlibrary)", re.IGNORECASE)
_GENERATED_MARKERS = {"CACHEDIR.TAG", EXPORT_MANIFEST}
_IMMICH_MARKER, _IMMICH_GENERATED = ".immich", ("thumbs", "encoded-video", "profile", "backups")

type Listing = tuple[str, list[os.DirEntry[str]] | None]


def walk_directories(
    roots: Sequence[str], is_excluded: Callable[[str], bool], notes: list[str]
) -> Iterator[Listing]:
    """Each directory with its files, or with None if it cannot be listed."""
    seen, stack = set[str](), [*reversed(roots)]
    while stack:
        if (resolved := os.path.realpath(directory := stack.pop())) in seen:
            continue  # Links can form a loop.
        try:
            entries = [*os.scandir(directory)]
        except OSError:
            yield directory, None
            continue
        if directory not in roots and _is_generated(directory, {entry.name for entry in entries}):
            continue
        seen.add(resolved)
        files, children = [], []
        for entry in entries:
            if is_hidden(entry.name) or is_excluded(entry.path):
                continue
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
                files.append(entry)
            elif _PACKAGE_NAME.fullmatch(entry.name):
                notes.append(
                    f"{entry.path}: another program's library, passed over; "
                    "to index its photos, scan the folder of originals inside it"
                )
            elif not _GENERATED_NAME.fullmatch(entry.name):
                children.append(entry.path)
        yield directory, files
        stack += natsorted(children, key=str.casefold, reverse=True)


def is_walked(directory: str, roots: Sequence[str]) -> bool:
    """Whether `walk_directories` would reach it from `roots`, if nothing were excluded."""
    if directory in roots:
        return True
    parent, name = os.path.split(directory)
    if (
        not name
        or is_hidden(name)
        or _GENERATED_NAME.fullmatch(name)
        or _PACKAGE_NAME.fullmatch(name)
    ):
        return False
    markers = {*_GENERATED_MARKERS, _IMMICH_MARKER}
    present = {marker for marker in markers if os.path.exists(os.path.join(directory, marker))}
    return not _is_generated(directory, present) and is_walked(parent, roots)


def create_exclusion_test(
    scanned: Sequence[str], dropped: Sequence[str], globs: Sequence[str]
) -> Callable[[str], bool]:
    """Whether a file or a directory is out of the library.

    Of the directories that the user has named, the innermost decides. A glob that is not absolute
    matches the last components of a path, whatever their case.
    """
    patterns = (
        glob.translate(
            os.path.join("**", os.path.normpath(text)), recursive=True, include_hidden=True
        )
        for text in globs
    )
    expression = re.compile("|".join(patterns), re.IGNORECASE) if globs else None
    is_named_dropped = dict.fromkeys(scanned, False) | dict.fromkeys(dropped, True)

    def is_excluded(path: str) -> bool:
        if path in is_named_dropped:
            return is_named_dropped[path]
        if expression and expression.match(path):
            return True
        return (parent := os.path.dirname(path)) == path or is_directory_excluded(parent)

    is_directory_excluded = cache(is_excluded)
    return is_excluded


def select_under(directories: Iterable[str], paths: Iterable[str]) -> list[str]:
    """The paths that are, or are inside, one of `directories`."""
    prefixes = tuple(os.path.join(directory, "") for directory in directories)
    return [path for path in paths if (path + os.sep).startswith(prefixes)]


def _is_generated(directory: str, names: set[str]) -> bool:
    is_immich = _IMMICH_MARKER in names and os.path.basename(directory) in _IMMICH_GENERATED
    return is_immich or bool(names & _GENERATED_MARKERS)
