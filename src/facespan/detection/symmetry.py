"""Estimating a face's tilt from its symmetry, without landmarks."""

import numpy as np

from facespan._core.geometry import FaceRegion, OrientedBox

_ANGLES = range(-32, 33, 4)
"""In degrees. They reach a little past the 25° at which the HOG detector loses a face."""
_ROWS, _COLUMNS = 36, 44
"""The size of the compared views. They are sampled at twice this size, to avoid aliasing."""
_FACE_COLUMNS = 40
_LOG_OFFSET = 16
"""Four grey levels for each of the four pixels in a sum, so that noise in black is no edge."""
_MAX_PAIR_DISTANCE = 30
"""Columns further apart than this lie outside the face."""
_MAX_AXIS_OFFSET = 10
"""How far the axis of symmetry may lie off centre, in half columns."""


def correct_tilt(region: FaceRegion, pose: OrientedBox) -> OrientedBox:
    """`pose`, turned to the angle at which the face's edges best match their own mirror image."""
    shape, pixel = (2 * _ROWS, 2 * _COLUMNS), pose.width / (2 * _FACE_COLUMNS)
    views = np.stack([region.extract_view(pose.rotate(a), pixel, shape) for a in _ANGLES])
    halved = views.reshape(-1, _ROWS, 2, _COLUMNS, 2).sum(axis=(2, 4), dtype=np.float32)
    down, across = np.gradient(np.log(halved + _LOG_OFFSET), axis=(1, 2))
    # Strong edges are evened out, so that one shadow does not decide.
    size = np.hypot(down, across)
    size += size.mean(axis=(1, 2), keepdims=True) + 1e-6
    down, across = down / size, across / size
    # Entry (i, j) compares column i with the mirror image of column j, about the axis (i + j) / 2.
    pairs = down.mT @ down - across.mT @ across
    first, second = np.indices(pairs.shape[1:])
    pairs *= np.abs(first - second) <= _MAX_PAIR_DISTANCE
    offsets = first + second - (_COLUMNS - 1)
    axes = [
        pairs[:, offsets == offset].sum(axis=1)
        for offset in range(-_MAX_AXIS_OFFSET, _MAX_AXIS_OFFSET + 1)
    ]
    symmetry = np.max(axes, axis=0)
    # The top of the parabola through the best angle and its neighbours.
    best = int(np.clip(symmetry.argmax(), 1, len(_ANGLES) - 2))
    before, peak, after = symmetry[best - 1 : best + 2]
    between = np.clip((after - before) / (2 * max(2 * peak - before - after, 1e-6)), -1, 1)
    return pose.rotate(float(_ANGLES[best] + between * _ANGLES.step))
