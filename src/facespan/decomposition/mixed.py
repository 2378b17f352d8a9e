"""Gao and Pan's mixed basis: (2D)²NMF on four views of each image, added up."""

from dataclasses import replace
from typing import Any

import numpy as np

from facespan._core.arrays import Array, get_namespace
from facespan.decomposition.bilateral import BilateralNMF
from facespan.decomposition.solvers.initialization import orthonormalize_columns
from facespan.decomposition.solvers.lines import Side
from facespan.decomposition.views import VIEWS


class MixedBasisNMF(BilateralNMF):
    """The weighted sum of the orthonormal bases of four views; eight factorisations in all.

    It has the parameters and the attributes of `BilateralNMF`, and two more parameters.

    Parameters
    ----------
    weights : four numbers
        For the original, the diagonal, the mirror and the diagonal of the mirror.
    align : bool
        Rotate each basis onto the original's before adding, and orthonormalise the sum. False
        gives the sum as printed, which depends on accidents of the solver.
    """

    def __init__(
        self,
        n_components: int | tuple[int, int] = 20,
        *,
        weights: tuple[float, float, float, float] = (0.3, 0.2, 0.2, 0.3),
        align: bool = True,
        image_shape: tuple[int, int] | None = None,
        solver: str = "hals",
        init: str | None = None,
        tol: float = 3e-4,
        max_iter: int = 200,
        n_passes: int = 1,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.weights = weights
        self.align = align
        self.image_shape = image_shape
        self.solver = solver
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.n_passes = n_passes
        self.random_state = random_state

    def _fit_bases(self, images: Array, left: Side, right: Side) -> list[Array]:
        weights = np.asarray(self.weights, dtype=float)
        if weights.shape != (4,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise ValueError(f"Expected four weights >= 0, not all zero, got {self.weights!r}.")
        sides = [replace(side, view=view) for side in (left, right) for view in VIEWS]
        bases = [orthonormalize_columns(fit.basis.T) for fit in self._factorize(images, sides)]
        return [
            self._combine_bases(view_bases, weights.tolist())
            for view_bases in (bases[:4], bases[4:])
        ]

    def _combine_bases(self, bases: list[Array], weights: list[float]) -> Array:
        if self.align:
            bases = [_align_basis(bases[0], basis) for basis in bases]
        total = sum(weight * basis for weight, basis in zip(weights, bases, strict=True))
        return orthonormalize_columns(total) if self.align else total


def _align_basis(target: Array, basis: Array) -> Array:
    """The orthogonal Procrustes solution."""
    u, _, vt = get_namespace(basis).linalg.svd(basis.T @ target)
    return basis @ (u @ vt)
