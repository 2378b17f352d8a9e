"""2DNMF, the serial forerunner of (2D)²NMF (Zhang, Chen and Zhou 2005)."""

from dataclasses import replace
from functools import partial

from facespan._core.arrays import (
    Array,
    check_values,
    convert_like,
    get_namespace,
    get_safe_scale,
    to_floats,
)
from facespan.decomposition.bilateral import BilateralNMF
from facespan.decomposition.solvers.lines import Side, solve_coefficients


class SerialNMF(BilateralNMF):
    """2DNMF: [A₁ … Aₘ] ≈ L[H₁ … Hₘ], and only then [H₁ᵀ … Hₘᵀ] ≈ RC.

    Parameters, attributes and features are those of `BilateralNMF`.
    """

    def _fit_bases(self, images: Array, left: Side, right: Side) -> list[Array]:
        (first,) = self._factorize(images, [left])
        reduced = replace(right, view=partial(_solve_image_coefficients, basis=first.basis))
        (second,) = self._factorize(images, [reduced])
        return [self._finalize_basis(first), self._finalize_basis(second)]


def _solve_image_coefficients(images: Array, basis: Array) -> Array:
    """The (d × width) matrix H of each image."""
    xp = get_namespace(images)
    count, height, width = images.shape
    scale = get_safe_scale(check_values(images))
    columns = xp.reshape(xp.permute_dims(to_floats(images, scale), (1, 0, 2)), (height, -1)).T
    solved = solve_coefficients(columns, convert_like(basis, columns), sweeps=30) * scale
    return xp.permute_dims(xp.reshape(solved, (-1, count, width)), (1, 0, 2))
