"""Labelled faces as one stack of images, in memory or read as needed."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from facespan._core.errors import InputError, UnreadableError
from facespan._core.jobs import map_files
from facespan._core.pixels import resize_image
from facespan.io.listing import Entry, list_dataset
from facespan.io.photos import read_image


class ImageFiles:
    """Photos that pass for an (n × height × width) stack, and are read only when it is sliced."""

    read_lazily = True
    ndim, dtype = 3, np.dtype(np.uint8)

    def __init__(self, paths: Sequence[Path], image_shape: tuple[int, ...]) -> None:
        self._paths = np.array(paths, dtype=object)
        self.shape = (len(paths), *image_shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        chosen, *within = key if isinstance(key, tuple) else (key,)
        paths = np.asarray(self._paths[chosen], dtype=object)
        images = np.empty((*paths.shape, *self.shape[1:]), self.dtype)
        for index, path in np.ndenumerate(paths):
            images[index] = resize_image(read_image(path), self.shape[1:])
        return images[(*[slice(None)] * paths.ndim, *within)]


@dataclass(frozen=True)
class Faces:
    """A data set, as `load_faces` gives it."""

    images: Any
    """(n × height × width), uint8."""
    labels: np.ndarray
    paths: list[Path]
    unreadable: list[str] = field(default_factory=list)
    """A message for each file that was left out."""
    faceless: list[int] = field(default_factory=list)
    """In an evaluation, the positions of the photos that hold no face."""
    detections: np.ndarray | None = None
    """In an evaluation with the pretrained models, the `Face` that each image is of."""


def load_faces(
    path: str | os.PathLike[str], *, shape: tuple[int, int] | None = None, lazy: bool = False
) -> Faces:
    """Read `path`: a directory with one for each person, or a list of paths and names.

    Images are brought to `shape`, (height, width); by default the commonest. A file that cannot
    be read is logged and left out. With `lazy`, `images` reads files only as it is sliced, the
    default shape is the first photo's, and an unreadable file is an error when it is reached.
    """
    entries = list_dataset(path)
    if lazy:
        paths, names = map(list, zip(*entries, strict=True))
        return Faces(ImageFiles(paths, shape or read_image(paths[0]).shape), np.array(names), paths)
    return stack_faces(
        entries, list(map_files(read_image, [entry.path for entry in entries])), shape
    )


def stack_faces(
    entries: Sequence[Entry],
    images: Sequence[np.ndarray | InputError],
    shape: tuple[int, int] | None = None,
) -> Faces:
    """Stack the images that were read, and name those that were not."""
    problems = [str(image) for image in images if isinstance(image, InputError)]
    for problem in problems:
        logging.getLogger("facespan").warning(problem)
    read = [pair for pair in zip(entries, images, strict=True) if isinstance(pair[1], np.ndarray)]
    if not read:
        raise UnreadableError(entries[0].path.parent, "none of the photos could be read")
    kept, pixels = zip(*read, strict=True)
    common = shape or Counter(image.shape for image in pixels).most_common(1)[0][0]
    return Faces(
        np.stack([resize_image(image, common) for image in pixels]),
        np.array([entry.name for entry in kept]),
        [entry.path for entry in kept],
        problems,
    )


def drop_duplicates(faces: Faces) -> Faces:
    """A photo that is there twice would be both enrolled and probed, and flatter every method."""
    first: dict[bytes, int] = {}
    kept = []
    for number, image in enumerate(faces.images):
        earlier = first.setdefault(hashlib.sha256(image.tobytes()).digest(), number)
        repeat = f"{faces.paths[number]}: the same photo as {faces.paths[earlier]}"
        if earlier == number or not np.ptp(image):
            kept.append(number)
        elif faces.labels[earlier] != faces.labels[number]:
            raise InputError(f"{repeat}, under another name")
        else:
            logging.getLogger("facespan").warning(f"{repeat}; used once")
    paths = [faces.paths[number] for number in kept]
    detections = None if faces.detections is None else faces.detections[kept]
    return Faces(
        faces.images[kept], faces.labels[kept], paths, faces.unreadable, detections=detections
    )
