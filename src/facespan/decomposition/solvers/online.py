"""Bases for images that arrive in batches, from the scatter matrix of their lines.

The scatter is an exact sum, so the batches' order and sizes do not matter, and it holds no image.
It fixes the error of any subspace. What it leaves open is where the coefficients meet zero, and
for that the lines are taken to be Gaussian around their mean direction.

Adding up each batch's NMF sums instead (Mairal and others 2010) ties the basis to what it was
when the first batches came. On photos sorted by their light, that ended up to 48% worse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from facespan._core.arrays import (
    Array,
    check_values,
    convert_like,
    get_namespace,
    to_floats,
    to_host,
    widen,
)
from facespan._core.stacks import sum_chunks
from facespan._core.threads import limit_blas_threads, map_threads
from facespan.decomposition.solvers.lines import MIN_LINES, LineFit, Side, fit_lines
from facespan.decomposition.solvers.problem import SolverOptions


@dataclass(frozen=True)
class Scatter:
    """The sum of line · lineᵀ in float64, for lines divided by about their `largest` value."""

    matrix: Array
    largest: float
    zero: Array
    """A zero with the lines' type and device."""

    @classmethod
    def from_fit(cls, fit: LineFit, images: int) -> Scatter:
        """An estimate for the images that `fit` was made on."""
        scatter: Array = fit.scatter
        return cls(images * widen(scatter), fit.scale, convert_like(0, scatter))

    def __add__(self, other: Scatter) -> Scatter:
        largest = max(self.largest, other.largest)
        first, second = (
            scatter.matrix * (scatter.largest / (largest or 1)) ** 2 for scatter in (self, other)
        )
        return Scatter(first + second, largest, self.zero)

    def generate_lines(self, seed: int) -> Array:
        """Return synthetic lines that have this scatter, up to scale and to clipping at zero."""
        matrix = to_host(self.matrix)
        total, length = matrix.sum() or 1, len(matrix)
        mean = matrix.sum(axis=1) / total
        variances, axes = np.linalg.eigh(matrix / total - np.outer(mean, mean))
        # The symmetric root does not turn on the signs that rounding gives the axes.
        root = axes * np.sqrt(variances.clip(0)) @ axes.T
        noise = np.random.default_rng(seed).standard_normal((max(MIN_LINES // 2, length), length))
        spread = np.linalg.qr(noise)[0] * len(noise) ** 0.5 @ root
        return convert_like(length * np.vstack([mean + spread, mean - spread]).clip(0), self.zero)


def compute_scatters(images: Array, sides: Sequence[Side]) -> list[Scatter]:
    """Return the scatter of each side, from one pass over the images."""
    with limit_blas_threads():
        return sum_chunks(partial(_compute_chunk_scatters, sides=sides), images)


def _compute_chunk_scatters(images: Array, sides: Sequence[Side]) -> list[Scatter]:
    xp, largest = get_namespace(images), check_values(images, non_negative=True)
    scaled, totals = to_floats(images, largest or 1), []
    for side in sides:
        lines = side.extract_lines(scaled)
        lines = xp.reshape(lines, (-1, lines.shape[2]))
        totals.append(Scatter(widen(lines.T @ lines), largest, convert_like(0, lines)))
    return totals


def fit_sides(
    totals: Sequence[Scatter],
    sides: Sequence[Side],
    options: SolverOptions,
    init: str | None,
    seed: int,
) -> list[LineFit]:
    def fit(index: int) -> LineFit:
        lines = totals[index].generate_lines(seed)[None, ...]
        return fit_lines(lines, sides[index].rank, 1.0, options, init, seed)

    with limit_blas_threads():
        return map_threads(fit, range(len(sides)))
