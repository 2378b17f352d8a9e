"""NMF under a beta divergence: Févotte and Idier's multiplicative updates, with extrapolation."""

from dataclasses import replace

import numpy as np

from facespan._core.arrays import Array, convert_like, copy, get_namespace, get_stored_values
from facespan._core.threads import map_threads
from facespan.decomposition.solvers import matrix
from facespan.decomposition.solvers.extrapolation import iterate_factors
from facespan.decomposition.solvers.gradients import bind_gradient, get_epsilon
from facespan.decomposition.solvers.history import LossHistory
from facespan.decomposition.solvers.masked import Masked
from facespan.decomposition.solvers.operands import Dense, Sparse, create_operand, multiply_factor
from facespan.decomposition.solvers.problem import Factors, SolverOptions
from facespan.decomposition.solvers.updates import NO_PENALTY, Penalty, apply_floor

# These were tuned on the benchmark's tuning matrices.
_TOL_SCALE = 100
"""`tol` is relative to this multiple of the sum of data^β, since each step gains little."""
_WINDOW = 3
_FLOOR = 1e-9
"""An entry that shrinks no further than this can soon grow again."""
_MAX_GROWTH = 4.0
"""No change by a larger factor than this is extrapolated."""
_START_FILL = 0.1
"""The fraction of its mean that is added to each initial component, to remove zeros."""
_START_TOL = 2e-3
TRANSFORM_TOL, TRANSFORM_STEPS = 1e-5, 200


class _RatioFactor:
    """Like `HalsFactor`, but extrapolated by ratios, so that its zeros stay zero."""

    def __init__(self, start: Array, penalty: Penalty, beta: float) -> None:
        self.value, self.extrapolated, self.penalty = copy(start), copy(start), penalty
        self._beta = beta
        # With β ≤ 0, the smallest values of the data matter as much as the largest.
        self._floor = _FLOOR if beta > 0 else get_epsilon(start)

    def update(
        self, data: Dense | Sparse | Masked, other: Array, momentum: float, with_loss: bool
    ) -> float:
        """Returns the divergence before the update, if that is asked for."""
        xp, beta = get_namespace(other), self._beta
        compute_gradient, parts = bind_gradient(data, self.extrapolated, other, beta, with_loss)
        # Outside 1 ≤ β ≤ 2, only a shorter step is sure to lower the loss.
        exponent = 1 / max(1, 2 - beta, beta - 1)

        def visit(part: slice) -> float:
            (up, down, loss), old = compute_gradient(part), self.extrapolated[:, part]
            ratio = down / (up + self.penalty.compute_gradient(old) + get_epsilon(old) ** 2)
            new = apply_floor(old * (ratio if exponent == 1 else ratio**exponent), old, self._floor)
            growth = xp.clip(
                new / (self.value[:, part] + get_epsilon(old)), 1 / _MAX_GROWTH, _MAX_GROWTH
            )
            self.value[:, part] = new
            self.extrapolated[:, part] = new * (1 - momentum + momentum * growth)
            return loss

        return sum(map_threads(visit, parts))

    def rescale(self, by: Array) -> None:
        self.value *= by
        self.extrapolated *= by

    def get_result(self) -> Array:
        """Return the factor, with the entries at the floor set to zero."""
        xp = get_namespace(self.value)
        kept = self.value > (self._floor if self._beta > 0 else 0)
        return self.value * xp.astype(kept, self.value.dtype)


def factorize(
    data: Dense | Sparse, rank: int, options: SolverOptions, init: str | Factors | None, seed: int
) -> Factors:
    """`init` names a start, or is one. The data's largest value should be near 1."""
    if init is None:
        start = _initialize_by_least_squares(data, rank, options.beta, seed)
    else:
        start = matrix.create_start(data, rank, init, np.random.default_rng(seed))
    return iterate(data, start, options)


def iterate(
    data: Dense | Sparse | Masked, start: Factors, options: SolverOptions, fixed_right: bool = False
) -> Factors:
    left = _RatioFactor(start.left, options.left_penalty, options.beta)
    right = _RatioFactor(start.right, options.right_penalty, options.beta)
    values, beta = get_stored_values(data.array), options.beta
    if isinstance(data, Masked):
        values = get_stored_values(data.weights) * (values + get_epsilon(values)) ** beta
    size = float(
        get_namespace(values).sum(values if beta == 1 or isinstance(data, Masked) else values**beta)
    )
    history = LossHistory(options.tol, (1 if beta == 2 else _TOL_SCALE) * size, _WINDOW)
    return iterate_factors(data, (left, right), history, options, size, fixed_right)


def solve_left(data: Dense | Sparse, right: Array, options: SolverOptions) -> Array:
    """The left factor for a fixed right one."""
    xp = get_namespace(right)
    # A feature that no component has changes no coefficient, but its loss would dominate.
    if not xp.all(is_used := xp.any(right > 0, axis=0)):
        data = create_operand(data.array * xp.astype(is_used, right.dtype))
    even = _sum_rows(data) / (float(xp.sum(right)) or 1)
    start = Factors(matrix.solve_left(data, right, NO_PENALTY) + _START_FILL * even, right)
    options = replace(options, tol=TRANSFORM_TOL, max_iter=TRANSFORM_STEPS)
    return iterate(data, start, options, fixed_right=True).left


def compute_loss(data: Dense | Sparse | Masked, fit: Factors, beta: float) -> float:
    """Twice the divergence."""
    compute_gradient, parts = bind_gradient(data, fit.left, fit.right, beta, with_loss=True)
    return 2 * sum(map_threads(lambda part: compute_gradient(part).loss, parts))


def _initialize_by_least_squares(
    data: Dense | Sparse, rank: int, beta: float, seed: int
) -> Factors:
    """A least-squares fit, whose steps are far cheaper and longer, of the data evened out.

    Near a fit, the divergence is a squared error weighted by model^(β−2). Row and column sums
    give such weights; their square roots did better than they did themselves.
    """
    xp, array = get_namespace(data.array), data.array
    masses = [sums / (float(xp.mean(sums)) or 1) for sums in map(_sum_rows, (data, data.T))]
    rows, columns = ((mass + _FLOOR) ** np.clip((beta - 2) / 4, -0.5, 0).item() for mass in masses)
    if 2 * int(xp.count_nonzero(get_stored_values(array))) < data.shape[0] * data.shape[1]:
        array = array**0.5  # Least squares would overfit the outliers of sparse counts.
    balanced = create_operand(array * rows[:, None] * columns)
    fit = matrix.factorize(balanced, rank, SolverOptions(tol=_START_TOL), None, seed)
    left, right = (
        factor + _START_FILL * xp.mean(factor, axis=1)[:, None] * mass + _FLOOR
        for factor, mass in zip((fit.left / rows, fit.right / columns), masses, strict=True)
    )
    model_sum = float(xp.sum(xp.sum(left, axis=1) * xp.sum(right, axis=1)))
    scale = (float(xp.sum(get_stored_values(data.array))) / model_sum) ** 0.5
    return Factors(left * scale, right * scale)


def _sum_rows(data: Dense | Sparse) -> Array:
    return multiply_factor(data, convert_like(np.ones((1, data.shape[1])), data.array))[0, :]
