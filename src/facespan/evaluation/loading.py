"""A data set to evaluate on."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from facespan._core.arrays import check_values
from facespan._core.errors import InputError
from facespan._core.face import CROP_SHAPE, Face
from facespan._core.masks import check_unmasked
from facespan._core.pixels import resize_image
from facespan.detection.batches import map_photos
from facespan.detection.finder import FaceFinder
from facespan.detection.subjects import NoSubjectError, check_detection_rate, find_subject
from facespan.io.datasets import Faces, drop_duplicates, stack_faces
from facespan.io.listing import list_dataset
from facespan.io.photos import read_first_picture, read_image
from facespan.io.sources import Photo
from facespan.models.store import StrPath, find_model
from facespan.recognition.factory import create_finder

_BLANK = Face((0, 0, 0, 0), np.zeros(CROP_SHAPE, np.uint8))


def to_faces(source: Any, cropped: bool, min_face: int | None, model: StrPath | None) -> Faces:
    """Accept a data set's path, `Faces`, or images or embeddings with their labels."""
    if isinstance(source, str | os.PathLike):
        return load_crops(source, cropped, min_face, model)
    if isinstance(source, Faces):
        return (
            source if source.faceless else drop_duplicates(replace(source, images=source.images[:]))
        )
    if not isinstance(source, tuple | list) or len(source) != 2:
        raise InputError("Expected a data set's path, what load_faces gives, or (images, labels)")
    images, labels = (np.asarray(check_unmasked(values)) for values in source)
    if images.ndim not in (2, 3, 4) or labels.shape != images.shape[:1] or not images.size:
        raise InputError(
            "Expected images of shape (n, height, width) or embeddings of shape (n, dimension), "
            "and n labels, "
            f"got the shapes {images.shape} and {labels.shape}"
        )
    if images.dtype.kind not in "biuf":
        raise InputError(f"Expected numbers as images or embeddings, got {images.dtype}")
    check_values(images)
    paths = [
        Path(f"{'row' if images.ndim == 2 else 'image'} {index}") for index in range(len(images))
    ]
    return drop_duplicates(Faces(images, labels, paths))


def load_crops(
    path: str | os.PathLike[str],
    cropped: bool,
    min_face: int | None = None,
    model: StrPath | None = None,
) -> Faces:
    """Photos without one clear face stay, blank, as `faceless`."""
    entries = list_dataset(path)
    finder = create_finder(find_model(model) if model else None, cropped, min_face)
    results = list(
        map_photos(partial(_read_face, finder), [entry.path for entry in entries], finder)
    )
    check_detection_rate(
        [result for result in results if isinstance(result, InputError)], len(results)
    )
    for number, result in enumerate(results):
        if isinstance(result, NoSubjectError):
            logging.getLogger("facespan").warning(str(result))
            results[number] = _BLANK.crop, _BLANK
    faces = stack_faces(
        entries, [result if isinstance(result, InputError) else result[0] for result in results]
    )
    if model:
        detected = [result[1] for result in results if not isinstance(result, InputError)]
        faces = replace(faces, detections=np.array(detected, object))
    faces = drop_duplicates(faces)
    return replace(
        faces, faceless=[index for index, image in enumerate(faces.images) if not np.ptp(image)]
    )


def get_color_pixels(finder: FaceFinder, photo: Photo, face: Face | None) -> np.ndarray:
    """Return the input of a user's function: the image if it is a crop, or else the aligned
    face."""
    if finder.cropped or face is None or face.chip is None:
        return np.asarray(read_first_picture(photo).convert("RGB"))
    return face.chip


def stack_images(images: Sequence[np.ndarray]) -> np.ndarray:
    """Resize the images to their most common size, and stack them."""
    shape = Counter(image.shape[:2] for image in images).most_common(1)[0][0]
    return np.stack([resize_image(image, shape) for image in images])


def _read_face(finder: FaceFinder, photo: Photo) -> tuple[np.ndarray, Face | None]:
    """The grey image that every method takes, and with landmarks, the face for the network."""
    if finder.cropped and not finder.aligner:
        return read_image(photo), None
    face = (
        finder.from_crop(read_first_picture(photo))
        if finder.cropped
        else find_subject(finder, photo)
    )
    kept = replace(face, portrait=None, chip=None if face.chip is None else face.chip.copy())
    return read_image(photo) if finder.cropped else face.crop, kept
