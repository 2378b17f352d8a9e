"""Maps of edges, cut into blocks."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from math import hypot

import numpy as np

from facespan._core.face import Face
from facespan._core.planes import (
    DIRECTIONS,
    MAP_SHAPE,
    compute_edge_maps,
    compute_log_intensity,
    get_block_indices,
)
from facespan._core.probes import to_unit_length
from facespan.builtin.parts import Measurements, Part, Shifts

GRID = 4
_STRIDE = 2
_OCTAVES = 4


def _sort_by_length(shifts: Iterable[tuple[int, int]]) -> Shifts:
    return tuple(sorted(shifts, key=lambda shift: hypot(*shift)))


# A part's name is its key in the prior's file.
# Shifts are in cells of the maps. Heads turn more than they nod, so they reach further sideways.
COARSE = Part(
    "outline",
    shifts=_sort_by_length(product((-2, 0, 2), range(-6, 7, 2))),
    shift_cost=0.0003,
)
"""Coarse gradients, which are robust to pose and expression."""

FINE = Part(
    "detail",
    shifts=_sort_by_length(
        [*product([0], (-4, -2, -1, 0, 1, 2, 4)), (-1, 0), (1, 0), *product((-2, 2), (-2, 2))]
    ),
    shift_cost=0.005,
)
"""Fine gradients, which are robust to lighting."""

PARTS = (COARSE, FINE)
POOLING = {COARSE: 2.8, FINE: 1.6}


def measure_edges(faces: Sequence[Face], as_probes: bool) -> Measurements:
    """Only probes need the mirrored and shifted views."""
    log_intensity = compute_log_intensity(face.crop for face in faces)
    measurements = Measurements({}, _measure_textures(np.stack([face.crop for face in faces])), {})
    for part in PARTS:
        maps = compute_edge_maps(log_intensity, POOLING[part], band_pass=part is FINE)
        views = measurements.views[part.name] = _extract_blocks(
            maps, part.shifts[: None if as_probes else 1]
        )
        unshifted = views[:, 0, :, 0]
        global_vector = to_unit_length(maps[:, 1::3, 1::3, 0].reshape(len(faces), 1, -1).copy())
        cells = global_vector.reshape(len(faces), 1, -1, DIRECTIONS)
        directions = [cells.mean(axis=2), np.log(cells.std(axis=2) + 1e-4)]
        measurements.statistics[f"{part.name} blocks"] = unshifted
        measurements.statistics[f"{part.name} whole"] = global_vector
        measurements.statistics[f"{part.name} directions"] = np.concatenate(directions, axis=2)
        measurements.cues[f"{part.name} symmetry"] = np.vecdot(unshifted, views[:, 1, :, 0])
    return measurements


def _extract_blocks(maps: np.ndarray, shifts: Shifts) -> np.ndarray:
    """(faces × mirror images × blocks × shifts × values), each block of unit length."""
    values = maps.reshape(len(maps), -1, DIRECTIONS).take(_get_cell_indices(shifts), axis=1)
    # In memory, a block's mirror images lie together, so that one product serves both.
    return to_unit_length(values.reshape(*values.shape[:4], -1)).swapaxes(1, 2)


@cache
def _get_cell_indices(shifts: Shifts) -> np.ndarray:
    """(blocks × mirror images × shifts × cells) of flat positions in a face's maps."""
    lines = [np.arange(1, length, _STRIDE).reshape(GRID, -1) for length in MAP_SHAPE]
    cells = get_block_indices(lines, shifts, MAP_SHAPE)
    mirrored = cells + MAP_SHAPE[1] - 1 - 2 * (cells % MAP_SHAPE[1])
    return np.stack([2 * cells, 2 * mirrored + 1], axis=1)


def _measure_textures(crops: np.ndarray) -> dict[str, np.ndarray]:
    """Measure each block's roughness at each scale and its intensity, which the maps discard."""
    level = crops.astype(np.float32)
    contrast = level.std(axis=(1, 2))[:, None] + 2
    textures = {"tone": _average_blocks(level) / 255}
    for octave in range(_OCTAVES):
        curvatures = [np.abs(np.diff(level, 2, axis=axis)) for axis in (1, 2)]
        roughness = np.concatenate([_average_blocks(bend) for bend in curvatures], axis=1)
        textures[f"octave {octave}"] = np.log((roughness + 0.05) / contrast)
        level = level[:, : level.shape[1] // 2 * 2, : level.shape[2] // 2 * 2]
        level = level[:, ::2] + level[:, 1::2]
        level = (level[:, :, ::2] + level[:, :, 1::2]) / 4
    textures["texture"] = np.concatenate([*textures.values()], axis=1)
    return {name: values[:, None] for name, values in textures.items()}


def _average_blocks(images: np.ndarray) -> np.ndarray:
    rows, columns = (_get_averaging_matrix(length) for length in images.shape[1:])
    return (rows.T @ (images @ columns)).reshape(len(images), -1)


@cache
def _get_averaging_matrix(length: int) -> np.ndarray:
    members = (np.arange(length)[:, None] * GRID // length == np.arange(GRID)).astype(np.float32)
    return members / members.sum(axis=0)
