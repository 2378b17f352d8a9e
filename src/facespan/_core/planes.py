"""Maps of edge strength by direction, which change far less with the light than pixels do."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from facespan._core.pixels import resize_image

SHAPE = (80, 64)
DIRECTIONS = 8
_CELL = 2
MAP_SHAPE = (SHAPE[0] // _CELL, SHAPE[1] // _CELL)
_ROUNDING = 2e-5
"""Weaker edges are float32's rounding: one grey level near white is a hundred times this."""
_ARCTANGENT = (0.025986, -0.107442, 0.228879, -0.420497, 1.273073)
"""Coefficients of x⁹, x⁷ … x for arctan(x) / 45° on [0, 1]: within 0.00003, and at most 1."""
_DIRECTION_INDICES = np.arange(DIRECTIONS)
_CENTERING = (np.eye(DIRECTIONS, dtype="f4") - 1 / DIRECTIONS)[
    :, [*_DIRECTION_INDICES, *(4 - _DIRECTION_INDICES)]
]
"""Subtracts the mean over directions. In a mirror image, direction θ is 180° − θ."""
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + 3)
"""Three grey levels are added, so that noise in black is no edge."""
_FINE_BAND = (0.7, 1.6)
"""The widths, in pixels, of the two Gaussians whose difference is fine detail."""
_CONTRAST_WIDTH = 6.0
"""Fine edges are divided by the mean strength within a Gaussian of this width."""
_FAINT_EDGE = 0.002
"""Edges below this strength are not evened up."""


def compute_log_intensity(crops: Iterable[np.ndarray]) -> np.ndarray:
    """8-bit faces at `SHAPE`, in logarithms, where a brighter lamp only adds a constant."""
    return _LOGARITHMS.take(np.stack([resize_image(crop, SHAPE) for crop in crops]))


def compute_edge_maps(log_intensity: np.ndarray, pooling: float, band_pass: bool) -> np.ndarray:
    """(faces × 40 × 32 × 2 × directions), gathered by a Gaussian that is `pooling` pixels wide.

    The second set of directions is as a mirror image has them. `band_pass` keeps only fine detail,
    and evens out its contrast: shading is broad, and drops out.
    """
    if band_pass:
        log_intensity = _blur_images(log_intensity, _FINE_BAND[0]) - _blur_images(
            log_intensity, _FINE_BAND[1]
        )
    down, across = np.gradient(log_intensity, axis=(1, 2))
    # The square root below would blow rounding in a flat region up into a pattern.
    strength = np.maximum(np.sqrt(down * down + across * across) - _ROUNDING, 0)
    if band_pass:
        strength /= strength + _blur_images(strength, _CONTRAST_WIDTH) + _FAINT_EDGE
    maps = np.sqrt(_blur_images(_split_by_direction(strength, down, across), pooling, _CELL))
    centered = maps.reshape(len(log_intensity), DIRECTIONS, -1).mT @ _CENTERING
    return centered.reshape(len(log_intensity), *MAP_SHAPE, 2, DIRECTIONS)


def subsample_with_mirror(maps: np.ndarray) -> np.ndarray:
    """(faces × 2 × values): every second cell of the edge maps, and of their mirror image."""
    rows = maps[:, 1::2]
    return np.stack([rows[:, :, 1::2, 0], rows[:, :, -2::-2, 1]], axis=1).reshape(len(maps), 2, -1)


def downsample_images(images: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Downsample to `shape` with Gaussians whose sigma is half a cell."""
    steps = np.divide(images.shape[1:], shape).tolist()
    left, right = map(_get_gaussian_basis, images.shape[1:], [step / 2 for step in steps], steps)
    return left.T @ (images @ right)


def get_block_indices(
    lines: Sequence[np.ndarray], shifts: Sequence[tuple[int, int]], shape: tuple[int, int]
) -> np.ndarray:
    """(blocks × shifts × cells) of flat positions in a plane, whose edge repeats.

    `lines` has the rows of each row of blocks, and the columns of each column of blocks.
    """
    rows, columns = (
        (block_lines[:, None] + offsets[:, None]).clip(0, length - 1)
        for block_lines, offsets, length in zip(lines, np.transpose(shifts), shape, strict=True)
    )
    cells = rows[:, None, :, :, None] * shape[1] + columns[None, :, :, None, :]
    return cells.reshape(len(rows) * len(columns), len(shifts), -1)


def _split_by_direction(strength: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Split each gradient between the nearest axis and diagonal: (faces × directions × image)."""
    abs_down, abs_across = np.abs(down), np.abs(across)
    slope = np.minimum(abs_down, abs_across) / (np.maximum(abs_down, abs_across) + 1e-20)
    # NumPy's own arctangent takes longer than all the rest, unless the CPU has AVX-512.
    square, diagonal = slope * slope, _ARCTANGENT[0] * slope
    diagonal *= slope
    for coefficient in _ARCTANGENT[1:-1]:
        diagonal += coefficient
        diagonal *= square
    diagonal += _ARCTANGENT[-1]
    diagonal *= slope * strength
    axis = strength - diagonal
    is_down, is_right = (down > 0).astype("f4"), (across > 0).astype("f4")
    vertical, lower = axis * (abs_down > abs_across), diagonal * is_down
    split = np.empty((len(strength), DIRECTIONS, *SHAPE), np.float32)
    for magnitude, is_first, first, second in (
        (axis - vertical, is_right, 0, 4),
        (vertical, is_down, 2, 6),
        (lower, is_right, 1, 3),
        (diagonal - lower, is_right, 7, 5),
    ):
        np.subtract(
            magnitude, np.multiply(magnitude, is_first, out=split[:, first]), out=split[:, second]
        )
    return split


def _blur_images(images: np.ndarray, width: float, step: int = 1) -> np.ndarray:
    """A two-sided projection, LᵀAR, whose bases are Gaussian bumps."""
    left, right = (_get_gaussian_basis(length, width, step) for length in images.shape[-2:])
    across = images.reshape(len(images), -1, len(right)) @ right
    return left.T @ across.reshape(*images.shape[:-1], -1)


@cache
def _get_gaussian_basis(length: int, width: float, step: float) -> np.ndarray:
    centers = step * np.arange(round(length / step)) + (step - 1) / 2
    distances = (np.arange(length)[:, None] - centers) / width
    bumps = np.where(np.abs(distances) < 5, np.exp(-0.5 * distances**2), 0)
    return (bumps / bumps.sum(axis=0)).astype(np.float32)
