"""A component can grow in one factor as it shrinks in the other, and the product stays the same.

Without penalties that only risks overflow. With them one scale is best, and the solver's own
steps would take hundreds of turns to find it.
"""

import numpy as np

from facespan._core.arrays import Array, convert_like, get_namespace, to_host, widen
from facespan.decomposition.solvers.updates import NO_PENALTY, Penalty

_MAX_NORM_RATIO = 1e6
"""The ratio of squared norms at which an unpenalised component is evened out."""
_NEWTON_STEPS = 3


def find_balancing_scales(left_gram: Array, right_gram: Array) -> Array | None:
    """Return scales that multiply the left rows and divide the right, if any is unbalanced."""
    left, right = to_host(left_gram).diagonal(), to_host(right_gram).diagonal()
    smaller = np.minimum(left, right)
    is_unbalanced = (np.maximum(left, right) / _MAX_NORM_RATIO > smaller) & (smaller > 0)
    if not is_unbalanced.any():
        return None
    left, right = (np.where(is_unbalanced, squares, 1) ** 0.25 for squares in (left, right))
    return convert_like((right / left)[:, None], left_gram)


def find_optimal_scales(
    left: Array, right: Array, on_left: Penalty, on_right: Penalty
) -> Array | None:
    """The scales that minimise the penalties. With only one penalty there is no minimum."""
    if NO_PENALTY in (on_left, on_right):
        return None
    xp = get_namespace(left)
    (a, b), (c, d) = _compute_costs(left, on_left), _compute_costs(right, on_right)
    is_active = (a + b > 0) & (c + d > 0)
    a, b, c, d = (xp.where(is_active, cost, convert_like(1, cost)) for cost in (a, b, c, d))
    # The cost a·s + b·s²/2 + c/s + d/2s² is least where the two sides' slopes in log s are equal.
    scale = xp.ones_like(a)
    for _ in range(_NEWTON_STEPS):
        rising, falling = a * scale + b * scale**2, c / scale + d / scale**2
        power = 2 + b * scale**2 / rising + d / scale**2 / falling
        scale = scale * (falling / rising) ** (1 / power)
    return xp.astype(scale, left.dtype)[:, None]


def _compute_costs(factor: Array, penalty: Penalty) -> tuple[Array, Array]:
    xp = get_namespace(factor)
    sums, squares = xp.sum(factor, axis=1), xp.vecdot(factor, factor)
    return penalty.l1 * widen(sums), penalty.l2 * widen(squares)
