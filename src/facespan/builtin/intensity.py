"""Matching by intensity, which is robust to pose as long as the lighting is constant."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Self

import numpy as np

from facespan._core.grouping import get_group_starts
from facespan._core.planes import downsample_images, get_block_indices

_SHAPE, _BLOCK_SIDE = (28, 24), 4
_SHIFTS = [*product((-1, 0, 1), range(-8, 9, 2))]
"""In cells. They reach a third of the face sideways, as far as a turn to profile moves an eye."""
_LOG_OFFSET = 30
"""Added to gray levels before the logarithm, to suppress noise in dark regions."""
_INVERSE_TEMPERATURE = 10.8
"""Blocks are pooled as exp(−this × distance), which gives an occluded block little weight."""
_SAME_LIGHTING_DISTANCE = 0.18
"""A probe that is farther than this from every client has other lighting."""
_SAME_LIGHTING_WIDTH = 0.022
_MAX_SCATTER_RATIO = 0.68
"""Intensity is reliable if photos' distance from their own client's mean is below this fraction of
their distance from the nearest other client's."""
_SCATTER_RATIO_WIDTH = 0.1
_DEFAULT_SCATTER_RATIO = 0.72
"""The ratio that is assumed with one photo for each client."""


@dataclass(frozen=True)
class IntensityModel:
    blocks: np.ndarray
    """The blocks of each client's mean face: (blocks × clients × cells)."""
    reliability: float

    @classmethod
    def fit(cls, crops: np.ndarray, counts: np.ndarray, sample: np.ndarray) -> Self:
        """`crops` are client by client. Those at `sample` measure how constant the lighting is."""
        means = np.add.reduceat(_compute_log_planes(crops), get_group_starts(counts)) / counts[
            :, None
        ].astype("f4")
        model = cls(
            means.take(_get_cell_indices()[:, len(_SHIFTS) // 2], axis=1).swapaxes(0, 1).copy(), 0
        )
        clients = np.repeat(np.arange(len(counts)), counts)[sample]
        ratio, (rows,) = _DEFAULT_SCATTER_RATIO, np.nonzero(counts[clients] > 1)
        if len(rows):
            distances, clients = model.compute_distances(crops[sample[rows]]), clients[rows]
            is_own = clients[:, None] == np.arange(len(counts))
            # A photo is nearer to a mean that it is part of.
            within = distances[is_own] * np.sqrt(counts[clients] / (counts[clients] - 1))
            ratio = within.mean() / (np.where(is_own, np.inf, distances).min(axis=1).mean() + 1e-6)
        return cls(model.blocks, float(sigmoid(_MAX_SCATTER_RATIO - ratio, _SCATTER_RATIO_WIDTH)))

    def compute_distances(self, crops: np.ndarray) -> np.ndarray:
        """(probes × clients), in the logarithm of light. Each block takes its best shift."""
        views, best_products = _compute_log_planes(crops).take(_get_cell_indices(), axis=1), []
        for view, lengths in zip(views, np.vecdot(views, views), strict=True):
            products = view @ self.blocks.mT
            products -= lengths[..., None] / 2
            best_products.append(products.max(axis=1))
        squares = (np.vecdot(self.blocks, self.blocks) - 2 * np.array(best_products)).clip(
            0
        ) / _BLOCK_SIDE**2
        return (
            -np.log(np.exp(-_INVERSE_TEMPERATURE * np.sqrt(squares)).mean(axis=1))
            / _INVERSE_TEMPERATURE
        )

    def estimate_same_lighting(self, distances: np.ndarray) -> np.ndarray:
        """Return, for each probe, the confidence from 0 to 1 that it has the gallery's lighting."""
        return self.reliability * sigmoid(
            _SAME_LIGHTING_DISTANCE - distances.min(axis=1, keepdims=True), _SAME_LIGHTING_WIDTH
        )


def sigmoid(values: np.ndarray | float, width: float) -> np.ndarray:
    """The logistic function, from 0 to 1."""
    return (1 + np.tanh(values / (2 * width))) / 2


def _compute_log_planes(crops: np.ndarray) -> np.ndarray:
    small = downsample_images(crops.astype(np.float32), _SHAPE)
    return np.log((small + _LOG_OFFSET) / 128).reshape(len(crops), -1)


@cache
def _get_cell_indices() -> np.ndarray:
    """(blocks × shifts × cells) of flat positions in a plane."""
    return get_block_indices(
        [np.arange(side).reshape(-1, _BLOCK_SIDE) for side in _SHAPE], _SHIFTS, _SHAPE
    )
