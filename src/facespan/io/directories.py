"""The photos and videos in folders. None is decoded here."""

import logging
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
lazy from natsort import natsorted

from facespan._core.errors import InputError
from facespan.io.media_types import MediaType, detect_media_type
from facespan.io.sources import Photo, buffer_source, check_source, is_stream

PHOTOS, MEDIA = (MediaType.PHOTO,), (MediaType.PHOTO, MediaType.VIDEO)
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def list_photos(photos: Any, kinds: Collection[MediaType] = PHOTOS) -> list[Photo]:
    """Flatten a photo, a stack or a list, and replace each directory by its photos."""
    if isinstance(photos, str | os.PathLike):
        if not os.path.isdir(photos):  # noqa: PTH112 (Before Python 3.14, pathlib raises on a long name.)
            return [buffer_source(photos)]
        if paths := list_files(Path(photos), kinds):
            return [*paths]
        raise InputError(f"{photos}: there are no photos in this folder")
    is_one_array = isinstance(photos, np.ndarray) and (
        photos.dtype.kind not in "OU"
        and (photos.ndim < 3 or (photos.ndim == 3 and photos.shape[2] <= 4))
    )
    if is_one_array or is_stream(photos) or not isinstance(photos, Iterable):
        return [check_source(buffer_source(photos))]
    return [photo for item in photos for photo in list_photos(item, kinds)]


def list_files(directory: Path, kinds: Collection[MediaType] = PHOTOS) -> list[Path]:
    """List files recursively in natural order. A directory that cannot be listed is returned
    itself, so that it is reported with the unreadable files."""
    seen: set[Path] = set()

    def walk(directory: Path) -> Iterator[Path]:
        if directory.resolve() in seen:  # Links can form a loop.
            return
        seen.add(directory.resolve())
        try:
            entries = list_children(directory)
        except InputError:
            yield directory
            return
        for child in entries:
            if os.path.isdir(child):  # noqa: PTH112
                yield from walk(child)
            elif has_kind(child, kinds):
                yield child

    return list(walk(directory))


def has_kind(path: Path, kinds: Collection[MediaType]) -> bool:
    """Warn if a file that may show faces is not of one of `kinds`."""
    exists = os.path.exists(path)  # noqa: PTH110
    if exists and not path.is_file():
        return False  # Opening a pipe or a device could wait for ever.
    kind = detect_media_type(path)
    if kind not in kinds and not exists:  # A dead link may have been a whole folder.
        logging.getLogger("facespan").warning(f"{path}: it cannot be reached; passed over")
    elif kind not in kinds and kind != MediaType.OTHER:
        description = (
            "a video" if kind == MediaType.VIDEO else "not a kind of photo or video that is read"
        )
        logging.getLogger("facespan").warning(f"{path}: {description}; passed over")
    return kind in kinds


def list_children(directory: Path) -> list[Path]:
    try:
        paths = list(directory.iterdir())
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}") from None
    visible = (child for child in paths if not is_hidden(child.name))
    return natsorted(visible, key=lambda path: (path.name.casefold(), path.name))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES
