"""Checking the boxes and the landmarks that come from a caller's own detector."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from facespan._core.errors import InputError
from facespan._core.face import Box

_MIN_SIDE, _MAX_FACES = 4, 10_000
_BOX_MARGIN = 0.55
"""A box that is derived from landmarks reaches this far beyond them, in their extent."""


def list_regions(
    boxes: ArrayLike | None, landmarks: ArrayLike | None, image_size: tuple[int, int]
) -> Iterator[tuple[Box, np.ndarray | None]]:
    """Each face's box, and its landmarks as x + iy if they were given."""
    corners, points = _to_rows("boxes", boxes, (4,)), _to_rows("landmarks", landmarks, (5, 2))
    if boxes is not None and landmarks is not None and len(corners) != len(points):
        raise InputError(f"Expected landmarks for each of {len(corners)} boxes, got {len(points)}")
    for box, face_points in zip_longest(corners, points):
        if face_points is not None:
            low, high = face_points.min(axis=0), face_points.max(axis=0)
            _check_region("landmarks", low, high.clip(low + (high - low).max()), image_size)
            if box is None:
                margin = _BOX_MARGIN * (high - low).max()
                box = np.clip([low - margin, high + margin], 0, image_size).ravel()
        _check_region("a box as left, top, right and bottom", box[:2], box[2:], image_size)
        bounds = tuple(np.rint(box).astype(int).tolist())
        yield bounds, None if face_points is None else face_points @ [1, 1j]


def _to_rows(name: str, values: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    try:
        rows = np.asarray([] if values is None else values, float)
    except TypeError, ValueError:
        raise InputError(f"Expected `{name}` as an array of numbers") from None
    if rows.size and shape not in (rows.shape, rows.shape[1:]):
        expected = ", ".join(map(str, ("faces", *shape)))
        raise InputError(f"Expected `{name}` of shape ({expected}), got {rows.shape}")
    if not np.isfinite(rows).all() or len(rows) > _MAX_FACES:
        raise InputError(f"Expected finite `{name}`, for at most {_MAX_FACES:,} faces")
    return rows.reshape(-1, *shape)


def _check_region(
    description: str, low: np.ndarray, high: np.ndarray, image_size: tuple[int, int]
) -> None:
    center, sides = (low + high) / 2, high - low
    is_inside = (center >= 0).all() and (center <= image_size).all()
    if not (is_inside and sides.min() >= _MIN_SIDE and sides.max() <= 3 * max(image_size)):
        raise InputError(
            f"Expected {description} in pixels of the upright photo, which is {image_size[0]} × "
            f"{image_size[1]}; got the extent {np.r_[low, high].round(2).tolist()}"
        )


def parse_regions(
    boxes: Sequence[str] | None, landmarks: Sequence[str] | None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Parse each face's comma-separated numbers."""
    return _parse_rows("box", boxes, (4,)), _parse_rows("landmarks", landmarks, (5, 2))


def _parse_rows(
    name: str, texts: Sequence[str] | None, shape: tuple[int, ...]
) -> np.ndarray | None:
    try:
        rows = [
            np.array(text.replace(",", " ").split(), float).reshape(shape) for text in texts or ()
        ]
    except ValueError:
        raise InputError(
            f"Expected {np.prod(shape)} numbers as `{name}`, with commas between"
        ) from None
    return np.array(rows) if rows else None
