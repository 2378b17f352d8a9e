"""Comparing and transforming boxes."""

from collections.abc import Sequence

import numpy as np

from facespan._core.face import Box

MIN_OVERLAP = 0.25
"""Intersection over union. Programs draw boxes of quite different sizes around one face."""


def measure_overlap(a: Sequence[float], b: Sequence[float]) -> float:
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    total = sum((right - left) * (bottom - top) for left, top, right, bottom in (a, b))
    return shared / max(total - shared, 1)


def find_box(box: Box, boxes: Sequence[Box]) -> int | None:
    """The index of the one that is around the same face, if any is."""
    overlaps = [measure_overlap(box, other) for other in boxes]
    return int(np.argmax(overlaps)) if overlaps and max(overlaps) >= MIN_OVERLAP else None


def transform_box(box: Box, size: Sequence[int], new_size: Sequence[int], turns: int) -> Box:
    """Map `box` into the picture after `turns` clockwise quarter turns and resizing."""
    corners = np.reshape(box, (2, 2)) / size
    for _ in range(turns):
        corners = np.column_stack([1 - corners[:, 1], corners[:, 0]])
    return tuple(np.rint(np.sort(corners, axis=0) * new_size).astype(int).ravel().tolist())
