"""Products and distances between rows, safe at any scale and quick in float32."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from facespan._core.arrays import check_values, get_safe_scale
from facespan._core.threads import limit_blas_threads, map_threads, split_range

_BATCH_ROWS = 160


@dataclass(frozen=True)
class References:
    """Rows to compare with, held about their mean so that distances do not cancel to noise."""

    rows: np.ndarray
    squares: np.ndarray
    mean: np.ndarray
    scale: float

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> References:
        scale = get_safe_scale(check_values(rows))
        rows = rows / scale
        mean = rows.mean(axis=0)
        rows -= mean
        return cls(rows, np.vecdot(rows, rows), mean, scale)

    def center_rows(self, probes: np.ndarray) -> np.ndarray:
        probes = probes if self.scale == 1 else probes / self.scale
        return (probes - self.mean).astype(self.rows.dtype, copy=False)

    def compute_squared_distances(self, centered: np.ndarray) -> np.ndarray:
        """(references × probes), in units of `scale` squared."""
        distances = self.rows @ centered.T
        distances *= -2
        distances += self.squares[:, None]
        distances += np.vecdot(centered, centered)
        return np.maximum(distances, 0, out=distances)


def map_batches(function: Callable[[np.ndarray], np.ndarray], probes: np.ndarray) -> np.ndarray:
    """Join the rows that `function` gives for a few probes at a time, so memory stays bounded."""
    parts = split_range(len(probes), _BATCH_ROWS)
    with limit_blas_threads():
        return np.concatenate(map_threads(lambda part: function(probes[part]), parts))
