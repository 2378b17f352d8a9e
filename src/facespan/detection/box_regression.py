"""Placing a face exactly without landmarks, by supervised descent (Xiong and De la Torre).

Each step is a linear map from the edges in a view of the face to the move that it still needs.
training/derive_box_regression.py learns them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

import numpy as np

from facespan._core.geometry import FaceRegion, OrientedBox
from facespan._core.planes import (
    SHAPE,
    compute_edge_maps,
    compute_log_intensity,
    subsample_with_mirror,
)

_VIEW_WIDTH = 1.05
"""The width of a view, in widths of the face."""
_POOLING = 2.8
_MAX_OFFSET = np.array([0.15, 0.15, 0.2, 0.25])
"""The limit of one step, so that a face unlike the training faces stays near its box."""


def refine_box(
    region: FaceRegion, pose: OrientedBox, steps: Sequence[np.ndarray] | None = None
) -> OrientedBox:
    for step in _load_steps() if steps is None else steps:
        direct, mirror = extract_features(region, pose) @ step
        # A mirror image needs the opposite move sideways, and the opposite turn.
        pose = apply_offset(
            pose, ((direct + mirror * (-1, 1, 1, -1)) / 2).clip(-_MAX_OFFSET, _MAX_OFFSET)
        )
    return pose


def extract_features(region: FaceRegion, pose: OrientedBox) -> np.ndarray:
    """A row of unit length and a last 1, for the view and for its mirror image."""
    view = region.extract_view(pose, _VIEW_WIDTH * pose.width / SHAPE[1], SHAPE)
    (rows,) = subsample_with_mirror(
        compute_edge_maps(compute_log_intensity([view]), _POOLING, band_pass=False)
    )
    return np.c_[rows / np.sqrt(np.vecdot(rows, rows) + 1e-6)[:, None], np.ones(2, "f4")]


def apply_offset(pose: OrientedBox, offset: np.ndarray) -> OrientedBox:
    """Right and down in the face's widths, the log of a zoom, and a turn in radians."""
    right, down, zoom, turn = offset.tolist()
    centered = pose.translate(right * pose.width, down * pose.width)
    return replace(centered.rotate(np.degrees(turn).item()), width=pose.width * np.exp(zoom).item())


@cache
def _load_steps() -> np.ndarray:
    with files(__package__).joinpath("box_regression.npy").open("rb") as file:
        return np.load(file)
