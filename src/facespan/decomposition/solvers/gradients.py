"""A beta divergence and its gradient, for some rows of the data at a time.

With the model M = factorᵀ · other, the gradient for `factor` is `up` − `down`, where
`up` = other · (M^(β−1))ᵀ and `down` = other · (data ∘ M^(β−2))ᵀ. M is never held whole.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from facespan._core.arrays import (
    Array,
    compute_inner_product,
    convert_like,
    get_namespace,
    is_foreign,
)
from facespan._core.stacks import DEVICE_CHUNK_PIXELS
from facespan._core.threads import split_range
from facespan.decomposition.solvers.masked import Masked
from facespan.decomposition.solvers.operands import Dense, Sparse, split_rows

_TILE_SIDE = 256
"""A square of the model with this side stays in a core's cache."""


class Gradient(NamedTuple):
    up: Array
    down: Array
    loss: float
    """The divergence of these rows, if it was asked for."""


def get_epsilon(array: Array) -> float:
    """Added to the model, for data whose largest value is near 1. Its square does not underflow."""
    return 1e-15 if array.dtype == get_namespace(array).float32 else 1e-60


def bind_gradient(
    data: Dense | Sparse | Masked, factor: Array, other: Array, beta: float, with_loss: bool
) -> tuple[Callable[[slice], Gradient], list[slice]]:
    """A function of some rows, and the parts to call it on."""
    if isinstance(data, Masked):
        return _bind_masked(data, factor, other, beta, with_loss), data.parts
    if isinstance(data, Sparse) and beta == 1:
        bind = _bind_device_sparse if is_foreign(other) else _bind_sparse
        return bind(data, factor, other, with_loss), split_rows(data, other)
    if isinstance(data, Dense) and beta == 1 and not is_foreign(other):
        return _bind_dense(data, factor, other, with_loss)
    (rows, columns), is_on_device = data.shape, is_foreign(other)
    sums = get_namespace(other).sum(other, axis=1)[:, None]

    def compute_gradient(part: slice) -> Gradient:
        factor_part, block = factor[:, part], data.array[part, :]
        block = block.tocsc() if sparse.issparse(block) else block
        up, down, loss = sums if beta == 1 else 0.0, 0.0, 0.0
        for span in split_range(
            columns, columns if is_on_device else _TILE_SIDE**2 // factor_part.shape[1] + 1
        ):
            tile, other_part = block[:, span], other[:, span]
            tile = tile.toarray() if sparse.issparse(tile) else tile
            # Elementwise steps are several times faster on arrays that lie in the same order.
            by_columns = not is_on_device and tile.strides[0] < tile.strides[1]
            model = (other_part.T @ factor_part).T if by_columns else factor_part.T @ other_part
            model += get_epsilon(model)
            ratio = tile / model
            if beta == 1:
                down = down + other_part @ ratio.T
                loss += _sum_log_ratios(tile, ratio) if with_loss else 0.0
            else:
                power = 1 / model if beta == 0 else _compute_power(model, beta - 1)
                up, down = up + other_part @ power.T, down + other_part @ (ratio * power).T
                loss += _sum_divergence(ratio, power * model, beta) if with_loss else 0.0
        return Gradient(
            up,
            down,
            loss
            + (_compute_mass_excess(factor_part, up, down) if with_loss and beta == 1 else 0.0),
        )

    return compute_gradient, split_range(
        rows, rows if is_on_device else max(_TILE_SIDE, _TILE_SIDE**2 // columns)
    )


def _bind_masked(
    data: Masked, factor: Array, other: Array, beta: float, with_loss: bool
) -> Callable[[slice], Gradient]:
    products = data.bind(other)

    def compute_gradient(part: slice) -> Gradient:
        values, weights = data.get_entries(part)
        model = products.predict(part, factor[:, part]) + get_epsilon(other)
        ratio, power = (
            values / model,
            weights if beta == 1 else weights * _compute_power(model, beta - 1),
        )
        up, down = products.project(part, power), products.project(part, ratio * power)
        if not with_loss:
            return Gradient(up, down, 0.0)
        if beta == 1:
            loss = _sum_log_ratios(weights * values, ratio) + _compute_mass_excess(
                factor[:, part], up, down
            )
        else:  # A ratio of 1 has no divergence, whatever β is.
            ratio = get_namespace(ratio).where(weights > 0, ratio, convert_like(1, ratio))
            loss = _sum_divergence(ratio, power * model, beta)
        return Gradient(up, down, loss)

    return compute_gradient


def _bind_dense(
    data: Dense, factor: np.ndarray, other: np.ndarray, with_loss: bool
) -> tuple[Callable[[slice], Gradient], list[slice]]:
    """The Kullback-Leibler gradient, with both products and the ratios in one kernel."""
    from facespan.decomposition.solvers import kernels

    panels, rows, up = data.panels, np.ascontiguousarray(other.T), other.sum(axis=1)[:, None]
    size = len(width := kernels.get_product_width(other.dtype))

    def compute_gradient(part: slice) -> Gradient:
        columns, values = factor[:, part].copy(), panels[part.start // size : part.stop // size]
        down = np.zeros((len(factor), len(values) * size), factor.dtype)
        loss = kernels.multiply_dense_ratios(
            values, columns, rows, down, get_epsilon(down), with_loss, width
        )
        down = down[:, : columns.shape[1]]
        return Gradient(
            up, down, loss + _compute_mass_excess(columns, up, down) if with_loss else 0.0
        )

    groups = split_range(len(panels), -(-len(panels) // len(split_rows(data, other))))
    return compute_gradient, [slice(group.start * size, group.stop * size) for group in groups]


def _bind_sparse(
    data: Sparse, factor: np.ndarray, other: np.ndarray, with_loss: bool
) -> Callable[[slice], Gradient]:
    """The Kullback-Leibler gradient, for which the data's zeros need only the factors' sums."""
    from facespan.decomposition.solvers import kernels

    matrix, (dense, width) = data.array, kernels.pack_rows(other)
    ratios, up = np.full(matrix.nnz, get_epsilon(other), other.dtype), other.sum(axis=1)[:, None]

    def compute_gradient(part: slice) -> Gradient:
        factor_part, starts = (
            np.ascontiguousarray(factor[:, part]),
            matrix.indptr[part.start : part.stop + 1],
        )
        stored, down = slice(starts[0], starts[-1]), np.empty(factor_part.shape, factor_part.dtype)
        kernels.multiply_sparse_ratios(
            starts, matrix.indices, matrix.data, factor_part, dense, ratios, down, width
        )
        if not with_loss:
            return Gradient(up, down, 0.0)
        loss = _sum_log_ratios(matrix.data[stored], ratios[stored]) + _compute_mass_excess(
            factor_part, up, down
        )
        return Gradient(up, down, loss)

    return compute_gradient


def _bind_device_sparse(
    data: Sparse, factor: Array, other: Array, with_loss: bool
) -> Callable[[slice], Gradient]:
    """The sparse Kullback-Leibler gradient on a GPU, for all rows at once."""
    xp, matrix = get_namespace(other), data.array
    model = xp.concat(
        [
            xp.sum(factor[:, matrix.rows[batch]] * other[:, matrix.indices[batch]], axis=0)
            for batch in split_range(matrix.nnz, DEVICE_CHUNK_PIXELS // other.shape[0])
        ]
    )
    ratios, up = matrix.data / (model + get_epsilon(model)), xp.sum(other, axis=1)[:, None]
    down = (replace(matrix, data=ratios) @ other.T).T
    loss = (
        _sum_log_ratios(matrix.data, ratios) + _compute_mass_excess(factor, up, down)
        if with_loss
        else 0.0
    )
    return lambda part: Gradient(up, down, loss)


def _sum_log_ratios(values: Array, ratio: Array) -> float:
    ratio += get_epsilon(ratio)  # Where the data is zero.
    return compute_inner_product(values, get_namespace(ratio).log(ratio))


def _compute_mass_excess(factor_part: Array, up: Array, down: Array) -> float:
    """The model's sum less the data's, which is the rest of the Kullback-Leibler divergence."""
    return compute_inner_product(factor_part, up - down)


def _sum_divergence(ratio: Array, weight: Array, beta: float) -> float:
    """`ratio` is the data over the model, and `weight` is the model to the power β."""
    xp = get_namespace(ratio)
    if beta == 0:
        return compute_inner_product(weight, ratio - 1 - xp.log(ratio))
    powers = _compute_power(ratio + get_epsilon(ratio) ** 2, beta) * xp.astype(
        ratio > 0, ratio.dtype
    )
    return compute_inner_product(weight, powers - 1 - beta * (ratio - 1)) / (beta * (beta - 1))


def _compute_power(values: Array, exponent: float) -> Array:
    """NumPy's `exp` and `log` are vectorised on more CPUs than its `power`."""
    xp = get_namespace(values)
    return xp.exp(exponent * xp.log(values))
