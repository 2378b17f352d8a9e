"""Choosing a photo's subject among its faces."""

from collections.abc import Sequence

import numpy as np

from facespan._core.errors import InputError, UnreadableError
from facespan._core.face import Face
from facespan.detection.finder import FaceFinder
from facespan.io.sources import Photo, get_title

CROPPED_HINT = "if each image is already one face, use `cropped`"
_MIN_SIZE_RATIO = 1.6
_CLOSE_UP_FRACTION, _MAX_CENTER_OFFSET = 1 / 3, 0.25
"""Three people side by side each fill less than this fraction of a photo's longer side."""
_HEAD_MARGIN = 0.15
"""A head reaches this far beyond its face's box, as a fraction of the box's size."""
_NONE_FOUND = "no face was found"


class NoSubjectError(UnreadableError):
    """A photo that was read, but has no face that is clearly its subject."""


def find_subject(
    finder: FaceFinder, photo: Photo, default_title: str = "the photo", by_framing: bool = False
) -> Face:
    """Return the subject of the first page with a face. `default_title` names a pathless photo.

    With `by_framing`, the face at the center of a close-up is chosen even over others of its size.
    That suits queries, whose result shows the box. An enrollment would store a mistake, so there it
    is chosen only over faces that are indistinct or at the photo's edge.
    """
    try:
        picture, faces = next((page for page in finder.iter_pages(photo) if page[1]), (None, []))
    except UnreadableError as error:
        raise UnreadableError(get_title(photo, default_title), error.cause) from None
    if not picture:
        raise NoSubjectError(get_title(photo, default_title), _NONE_FOUND)
    faces = sorted(faces, key=lambda face: -face.width)
    if _is_clearly_largest(faces):
        return faces[0]
    size = np.multiply(picture.image.size, picture.reduction)
    # A portrait often has part of a neighbour at its edge.
    uncropped = [face for face in faces if _measure_margin(face, size) > 0]
    if (
        uncropped
        and _is_clearly_largest(uncropped)
        and _measure_center_offset(uncropped[0], size) < 0.5
    ):
        return uncropped[0]
    distinct = [
        face
        for face in faces
        if (face.confidence or 0) >= finder.detector.upright_confidence
        and _measure_margin(face, size) >= _HEAD_MARGIN
    ]
    for face in faces:
        if (
            face.width >= _CLOSE_UP_FRACTION * size.max()
            and _measure_center_offset(face, size) < _MAX_CENTER_OFFSET
        ):
            competitors = [] if by_framing else [other for other in distinct if other is not face]
            if _is_clearly_largest([face, *competitors]):
                return face
    cause = f"{len(faces)} faces, and none is clearly the subject; crop it, or enrol one by `face`"
    raise NoSubjectError(get_title(photo, default_title), cause)


def find_central_face(finder: FaceFinder, photo: Photo) -> Face:
    """Return the most nearly centered of the faces that cover the photo's center."""
    picture, faces = next(finder.iter_pages(photo))
    size = np.multiply(picture.image.size, picture.reduction)
    if not (central := [face for face in faces if _measure_center_offset(face, size) < 0.5]):
        raise NoSubjectError(get_title(photo), "no face is at the centre" if faces else _NONE_FOUND)
    return min(central, key=lambda face: face.width * _measure_center_offset(face, size))


def _is_clearly_largest(largest_first: Sequence[Face]) -> bool:
    largest, *others = largest_first
    return all(largest.width >= _MIN_SIZE_RATIO * face.width for face in others)


def _measure_margin(face: Face, size: np.ndarray) -> float:
    """Return the distance from the box to the photo's nearest edge, in face widths."""
    return min(*face.box[:2], *np.floor(size - face.box[2:])) / max(face.width, 1)


def _measure_center_offset(face: Face, size: np.ndarray) -> float:
    """Return the distance from the photo's center, in face widths."""
    return float(np.abs(np.reshape(face.box, (2, 2)).mean(axis=0) - size / 2).max() / face.width)


def get_nth_face(finder: FaceFinder, photo: Photo, number: int) -> Face:
    """`number` counts from 1 at the left."""
    faces = finder.find_faces(photo)
    if not 1 <= number <= len(faces):
        raise NoSubjectError(get_title(photo), f"there is no face {number} among {len(faces)}")
    return faces[number - 1]


def check_detection_rate(errors: Sequence[InputError], photos: int) -> None:
    faceless = [str(e) for e in errors if isinstance(e, NoSubjectError) and e.cause == _NONE_FOUND]
    if 2 * len(faceless) > photos:
        verdict = f"No face was found in most photos, so none was used; {CROPPED_HINT}"
        raise InputError("\n".join([*faceless[:5], verdict]))
