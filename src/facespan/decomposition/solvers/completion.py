"""NMF of data with missing values or weights.

Each row then has a Gram matrix of its own, which would cost rank times as much to form. So a
half-step takes the exact gradient, scales it by one Gram matrix that all rows share, and finds
each row's best step along that direction.
"""

from dataclasses import replace

import numpy as np

from facespan._core.arrays import (
    Array,
    compute_inner_product,
    convert_like,
    copy,
    get_namespace,
    get_stored_values,
)
from facespan._core.threads import map_threads
from facespan.decomposition.solvers import divergence, initialization, matrix
from facespan.decomposition.solvers.extrapolation import iterate_factors
from facespan.decomposition.solvers.history import LossHistory
from facespan.decomposition.solvers.masked import Masked, MaskedDense
from facespan.decomposition.solvers.operands import Dense, Sparse, create_operand
from facespan.decomposition.solvers.problem import Factors, SolverOptions
from facespan.decomposition.solvers.updates import FLOOR, Penalty, solve_least_squares

# These were tuned on the benchmark's tuning matrices.
_IMPUTATION_ROUNDS, _PRODUCTS_PER_ROUND = 3, 3
_START_TOL_FACTOR = 3
_SWEEPS, _WINDOW = 5, 2
_START_FILL = 0.1
_EXACT_TOL = 1e-7


class _GradientFactor:
    def __init__(self, start: Array, penalty: Penalty, data: Masked) -> None:
        self.value, self.extrapolated, self.penalty = copy(start), copy(start), penalty
        # The weights are approximated by the outer product of these two.
        row_sums, column_sums = _sum_weights(data)
        total = float(get_namespace(start).sum(row_sums))
        self._row_scales, self._column_scales = row_sums / total + FLOOR, column_sums

    def update(self, data: Masked, other: Array, momentum: float, with_loss: bool) -> float:
        xp, products, ridge = get_namespace(other), data.bind(other), self.penalty.l2
        gram = (other * self._column_scales) @ other.T
        gram = gram + convert_like(ridge * data.shape[0] * np.eye(other.shape[0]), gram)

        def update_part(part: slice) -> float:
            (values, weights), old = data.get_entries(part), self.extrapolated[:, part]
            errors = products.predict(part, old)
            errors -= values
            weighted = weights * errors
            descent = -products.project(part, weighted) - self.penalty.compute_gradient(old)
            cross = gram @ old + descent / self._row_scales[part]
            direction = solve_least_squares(gram, cross, _SWEEPS, start=old) - old
            change = products.predict(part, direction)
            change *= change
            curvature = data.sum_rows(part, weights, change) + ridge * xp.sum(direction**2, axis=0)
            step = xp.clip(xp.sum(descent * direction, axis=0) / (curvature + FLOOR**2), 0, 1)
            new = xp.maximum(old + step * direction, convert_like(0, old))
            pushed = new + momentum * (new - self.value[:, part])
            self.value[:, part], self.extrapolated[:, part] = (
                new,
                xp.maximum(pushed, convert_like(0, old)),
            )
            return compute_inner_product(weighted, errors) / 2 if with_loss else 0.0

        return sum(map_threads(update_part, data.parts))

    def rescale(self, by: Array) -> None:
        self.value *= by
        self.extrapolated *= by

    def get_result(self) -> Array:
        return self.value


def factorize(
    data: Masked, rank: int, options: SolverOptions, init: str | Factors | None, seed: int
) -> Factors:
    """`init` names a start, or is one."""
    if isinstance(init, Factors):
        return _iterate(data, init, options)
    filled, rng = _impute_values(data, rank, seed), np.random.default_rng(seed)
    if init is None:
        rough = SolverOptions(tol=_START_TOL_FACTOR * max(options.tol, 1e-4), max_iter=200)
        start = matrix.factorize(filled, rank, rough, None, seed)
    else:
        start = matrix.create_start(filled, rank, init, rng)
    if options.solver == "mu" and init is None:
        start = Factors(_fill_zeros(start.left), _fill_zeros(start.right))
    return _iterate(data, start, options)


def solve_left(data: Masked, right: Array, options: SolverOptions) -> Array:
    """The left factor for a fixed right one. A row with nothing observed gets zeros."""
    xp, products = get_namespace(right), data.bind(right)
    observed = (data.get_entries(part) for part in data.parts)
    crosses = [products.project(p, x * w) for p, (x, w) in zip(data.parts, observed, strict=True)]
    # The best multiple of the components' sum, which needs no imputation.
    left = convert_like(np.ones((right.shape[0], data.shape[0])), right)
    squares = [
        data.sum_rows(p, data.get_entries(p)[1], products.predict(p, left[:, p]) ** 2)
        for p in data.parts
    ]
    left *= xp.sum(xp.concat(crosses, axis=1), axis=0) / (xp.concat(squares) + FLOOR**2)
    tol = _EXACT_TOL if options.beta == 2 else divergence.TRANSFORM_TOL
    options = replace(options, tol=tol, max_iter=divergence.TRANSFORM_STEPS)
    return _iterate(data, Factors(left, right), options, fixed_right=True).left


def compute_loss(data: Masked, fit: Factors, beta: float) -> float:
    """Twice the weighted divergence."""
    if beta != 2:
        return divergence.compute_loss(data, fit, beta)
    products = data.bind(fit.right)

    def compute_part(part: slice) -> float:
        values, weights = data.get_entries(part)
        errors = products.predict(part, fit.left[:, part]) - values
        return compute_inner_product(weights * errors, errors)

    return sum(map_threads(compute_part, data.parts))


def _iterate(
    data: Masked, start: Factors, options: SolverOptions, fixed_right: bool = False
) -> Factors:
    if options.solver == "mu" and not (fixed_right and options.beta == 2):
        return divergence.iterate(data, start, options, fixed_right)
    values = get_stored_values(data.array)
    energy = compute_inner_product(get_stored_values(data.weights) * values, values)
    left = _GradientFactor(start.left, options.left_penalty, data)
    right = _GradientFactor(start.right, options.right_penalty, data.T)
    history = LossHistory(options.tol, energy, _WINDOW)
    return iterate_factors(data, (left, right), history, options, energy, fixed_right)


def _sum_weights(data: Masked) -> tuple[Array, Array]:
    xp = get_namespace(get_stored_values(data.weights))
    return xp.sum(data.weights, axis=1), xp.sum(data.weights, axis=0)


def _fill_zeros(factor: Array) -> Array:
    return factor + _START_FILL * get_namespace(factor).mean(factor, axis=1)[:, None] + FLOOR**0.5


def _impute_values(data: Masked, rank: int, seed: int) -> Dense | Sparse:
    """A complete matrix for the start to be fitted on."""
    xp, weights = get_namespace(get_stored_values(data.array)), data.weights
    row_sums, column_sums = _sum_weights(data)
    total = float(xp.sum(row_sums))
    if not isinstance(data, MaskedDense):  # Filling it would make it dense, so it is only rescaled.
        return create_operand(data.array * weights * (data.shape[0] * data.shape[1] / total))
    # The product of the rows' and the columns' means, each shrunk by one entry's worth.
    weighted, unit = data.array * weights, compute_inner_product(weights, weights) / total
    mean = float(xp.sum(weighted)) / total
    rows = (xp.sum(weighted, axis=1) + unit * mean) / (row_sums + unit)
    columns = (xp.sum(weighted, axis=0) + unit * mean) / (column_sums + unit)
    left, right = rows[None, :], columns[None, :] / (mean or 1)
    filled, rng = weighted, np.random.default_rng(seed)

    def fill_part(part: slice) -> None:
        values, part_weights = data.get_entries(part)
        model = xp.clip(left[:, part].T @ right, 0, None)
        filled[part, :] = model + xp.clip(part_weights / unit, None, 1) * (values - model)

    map_threads(fill_part, data.parts)
    for _ in range(_IMPUTATION_ROUNDS):
        svd = initialization.compute_truncated_svd(
            Dense(filled, filled.T), rank, _PRODUCTS_PER_ROUND, filled, rng
        )
        left, right = svd.left, svd.right
        map_threads(fill_part, data.parts)
    return create_operand(filled)
