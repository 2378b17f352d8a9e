"""Half-steps of NMF: improve one factor while the other stays fixed.

With data ≈ otherᵀ · factor, a half-step needs only `gram` = other · otherᵀ and `cross` =
other · data. So these few functions serve every model, either factor, and any chunk of the data.
"""

from typing import NamedTuple

import numpy as np

from facespan._core.arrays import (
    Array,
    compute_inner_product,
    convert_like,
    copy,
    get_namespace,
    is_foreign,
    to_host,
)


class Penalty(NamedTuple):
    """Adds l1 · sum(factor) + l2 · ‖factor‖² / 2 to the objective ‖residual‖² / 2."""

    l1: float = 0.0
    l2: float = 0.0

    def compute_cost(self, factor: Array) -> float:
        """The penalty on the scale of the squared error."""
        if not (self.l1 or self.l2):
            return 0.0
        return 2 * self.l1 * float(
            get_namespace(factor).sum(factor)
        ) + self.l2 * compute_inner_product(factor, factor)

    def compute_gradient(self, factor: Array) -> Array:
        """The penalty's gradient."""
        return self.l1 + self.l2 * factor if self.l2 else self.l1

    def apply(self, gram: Array, cross: Array) -> tuple[Array, Array]:
        """The plain least-squares problem that has the same solution as the penalised one."""
        if self.l1 or self.l2:
            # Any ridge zeroes a row whose other factor is zero, which would only add to the
            # penalty.
            gram = gram + convert_like((self.l2 + FLOOR) * np.eye(gram.shape[0]), gram)
        return gram, cross - self.l1 if self.l1 else cross


NO_PENALTY = Penalty()

_FEW_SWEEPS = 3
_MANY_SWEEPS = 6
_OVERLAP = 2.5
"""Components overlap if each one's cosines with all of them sum to this, as on photos but not on
text. A half-step then gains from more sweeps (Gillis and Glineur 2012)."""
_STEP_PENALTY, _ITERATIONS_PER_SWEEP, _ITERATIONS_PER_CHECK = 1.0, 2, 8
"""Parameters of `_solve_by_splitting`, for components of unit length. With a lower penalty or fewer
iterations, fits of a high rank oscillate."""
FLOOR = 1e-18
"""Left to shrink, entries become subnormal numbers, which are many times slower."""


class HalsFactor:
    """A factor under hierarchical alternating least squares, with extrapolation.

    `value` is the latest iterate. `extrapolated` is pushed further along the latest change (Ang and
    Gillis 2019); the other factor is fitted to it, and the next update starts from it.
    """

    def __init__(self, start: Array, penalty: Penalty = NO_PENALTY) -> None:
        self.value, self.extrapolated, self.penalty = copy(start), copy(start), penalty

    def update(self, part: slice, gram: Array, cross: Array, momentum: float) -> None:
        """Improve the columns in `part`, which `cross` is for."""
        gram, cross = self.penalty.apply(gram, cross)
        to_unit = ((host := to_host(gram)).diagonal() + FLOOR) ** -0.5
        sweeps = _MANY_SWEEPS if to_unit @ host @ to_unit / len(host) > _OVERLAP else _FEW_SWEEPS
        sweep_rows(self.extrapolated, self.value, part, gram, cross, momentum, sweeps)

    def reset_extrapolation(self) -> None:
        self.extrapolated[...] = self.value

    def rescale(self, by: Array) -> None:
        self.value *= by
        self.extrapolated *= by


class MultiplicativeFactor:
    """A factor under Lee and Seung's updates (Gao and Pan, eq. 2 and 3). Its zeros stay zero."""

    def __init__(self, start: Array, penalty: Penalty = NO_PENALTY) -> None:
        self.value = self.extrapolated = copy(start)
        self.penalty = penalty

    def update(self, part: slice, gram: Array, cross: Array, momentum: float) -> None:
        old = self.value[:, part]
        ratio = cross / (gram @ old + self.penalty.compute_gradient(old) + FLOOR**2)
        self.value[:, part] = apply_floor(old * ratio, old, FLOOR)

    def reset_extrapolation(self) -> None:
        pass

    def rescale(self, by: Array) -> None:
        self.value *= by


def apply_floor(new: Array, old: Array, floor: float) -> Array:
    """`new`, at least `floor` except where `old` is zero."""
    xp = get_namespace(new)
    return xp.maximum(new, floor * xp.astype(old > 0, old.dtype))


Factor = HalsFactor | MultiplicativeFactor
SOLVERS: dict[str, type[Factor]] = {
    "hals": HalsFactor,
    "cd": HalsFactor,
    "mu": MultiplicativeFactor,
}


def solve_least_squares(
    gram: Array,
    cross: Array,
    sweeps: int,
    tol: float = 0.0,
    penalty: Penalty = NO_PENALTY,
    start: Array | None = None,
) -> Array:
    """The non-negative least-squares factor, swept from `start` or the clipped free solution."""
    gram, cross = penalty.apply(gram, cross)
    factor = _solve_and_clip(gram, cross) if start is None else copy(start)
    sweep_rows(factor, factor, slice(0, cross.shape[1]), gram, cross, 0.0, sweeps, tol=tol)
    return factor


def _solve_and_clip(gram: Array, cross: Array) -> Array:
    xp, wide = get_namespace(gram), to_host(gram).astype(np.float64)
    # The ridge is at the level of rounding: it only keeps a singular Gram matrix invertible.
    ridge = 4 * float(xp.finfo(gram.dtype).eps) * wide.diagonal() + 1e-30
    return xp.maximum(
        convert_like(np.linalg.inv(wide + np.diag(ridge)), gram) @ cross, convert_like(0, cross)
    )


def sweep_rows(
    extrapolated: Array,
    value: Array,
    part: slice,
    gram: Array,
    cross: Array,
    momentum: float,
    sweeps: int,
    tol: float = 0.0,
) -> None:
    """Solve for each row of `extrapolated[:, part]` in turn, store it in `value`, and extrapolate.

    With `tol`, sweeping ends once a sweep changes the factor by less than that fraction of its
    norm.
    """
    if not is_foreign(extrapolated):
        from facespan.decomposition.solvers import kernels

        gram, cross = np.ascontiguousarray(gram), np.ascontiguousarray(cross)
        width = kernels.get_tile_width(extrapolated.dtype)
        kernels.sweep_rows(
            extrapolated, value, part.start, gram, cross, momentum, sweeps, tol, width
        )
        return
    new = _solve_by_splitting(
        extrapolated[:, part], gram, cross, _ITERATIONS_PER_SWEEP * sweeps, tol
    )
    extrapolated[:, part] = (
        _clip_negative(new + momentum * (new - value[:, part])) if momentum else new
    )
    value[:, part] = new


def _solve_by_splitting(start: Array, gram: Array, cross: Array, count: int, tol: float) -> Array:
    """Douglas and Rachford's splitting, which changes all rows at once.

    A sweep takes several operations for each row, and a GPU spends its time launching them.
    The iterate is positive where the solution is, and elsewhere it holds the gradient.
    """
    xp, host = get_namespace(start), to_host(gram).astype(np.float64)
    is_used = (diagonal := host.diagonal()) > 0
    norms = np.sqrt(np.where(is_used, diagonal, 1))
    inverse = np.linalg.inv(host / np.outer(norms, norms) + _STEP_PENALTY * np.eye(len(host)))
    inverse /= np.outer(norms, norms)
    penalties = _STEP_PENALTY * norms**2
    reflection = inverse * penalties - np.eye(len(host)) / 2
    matrices = convert_like(np.stack([inverse, reflection, np.diag(is_used / penalties)]), start)
    offset, reflection = matrices[0, ...] @ cross, matrices[1, ...]
    descent = matrices[2, ...] @ (cross - gram @ start)
    iterate = xp.where(start > 0, start, descent * xp.astype(descent < 0, start.dtype))
    for index in range(1, count + 1):
        before, iterate = iterate, reflection @ xp.abs(iterate) + offset + iterate / 2
        if tol and not index % _ITERATIONS_PER_CHECK:
            change = iterate - before
            if compute_inner_product(change, change) <= tol**2 * compute_inner_product(
                iterate, iterate
            ):
                break
    return _clip_negative(iterate)


def _clip_negative(values: Array) -> Array:
    return (values + get_namespace(values).abs(values)) / 2  # No constant is sent to the device.
