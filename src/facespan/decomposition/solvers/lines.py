"""Non-negative bases for the rows or columns of any number of images.

A basis has few parameters, so a bounded sample of lines nearly settles it. Passes over all the
images then refine it. Such a pass solves each chunk's coefficients afresh and keeps only their
sums, so it is the same in memory, from disk, on a cluster and on a GPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from facespan._core.arrays import (
    Array,
    check_values,
    compute_inner_product,
    convert_like,
    get_namespace,
    get_safe_scale,
    is_foreign,
    take_rows,
    to_floats,
    widen,
)
from facespan._core.stacks import apply_to_sample, sum_chunks
from facespan._core.threads import limit_blas_threads, map_threads
from facespan.decomposition.solvers import initialization, matrix
from facespan.decomposition.solvers.operands import create_operand
from facespan.decomposition.solvers.problem import Factors, SolverOptions
from facespan.decomposition.solvers.updates import solve_least_squares

STARTS = (None, "bumps", "nndsvd", "random")

# A sample of this size, followed by one pass, fits faces as well as all of their lines do.
MIN_LINES = 1024
_LINES_PER_COMPONENT = 50
_SAMPLED_FRACTION = 1 / 16
_MAX_REFINED_LINES = 8192
"""A set this small is then fitted whole, to a tenth of `tol`: sampling it costs 0.2% in error."""
_ROUGH_SAMPLE_FACTOR = 4
"""Rough lines get a sample that is this many times larger."""
_MAX_SMOOTH_RESIDUAL = 0.12
"""Lines are rough if twenty Gaussians leave this fraction of their variance. Faces leave less."""
_PASS_SWEEPS = 100
_PASS_TOL = 2e-3
_BASIS_SWEEPS = 20
MAX_SCATTER_LENGTH = 2048
"""A scatter matrix takes memory with the square of the lines' length, and time with its cube."""


@dataclass(frozen=True)
class Side:
    """One factorisation: of the lines along `axis` (1 for columns, 2 for rows) of some view."""

    axis: int
    rank: int
    view: Callable[[Array], Array] | None = None

    def extract_lines(self, images: Array) -> Array:
        """An (images × lines × length) array."""
        seen = images if self.view is None else self.view(images)
        return get_namespace(seen).matrix_transpose(seen) if self.axis == 1 else seen


@dataclass(frozen=True)
class Sums:
    """The sufficient statistics of some lines for a basis, in float64. They add over chunks."""

    gram: Array
    cross: Array

    def __add__(self, other: Sums) -> Sums:
        return Sums(self.gram + other.gram, self.cross + other.cross)


@dataclass(frozen=True)
class LineFit:
    basis: Array
    """(rank × length), with unit rows."""
    steps: int
    scatter: Array | None
    """The sum of line · lineᵀ over one image, as the sample estimates it; None if too long."""
    scale: float
    """What the lines were divided by."""


def fit_sides(
    images: Array,
    sides: Sequence[Side],
    options: SolverOptions,
    init: str | None,
    seed: int,
    passes: int,
) -> list[LineFit]:
    """Fit all the sides at once, reading each chunk of images once a pass."""
    with limit_blas_threads():
        start = partial(_fit_sample, sides=sides, options=options, init=init, seed=seed)
        fits = apply_to_sample(start, images, seed)
        for _ in range(passes):
            bases = [fit.basis for fit in fits]
            visit = partial(compute_chunk_sums, sides=sides, bases=bases, scale=fits[0].scale)
            fits = list(map(_refit_basis, fits, sum_chunks(visit, images)))
    return fits


def compute_chunk_sums(
    images: Array, sides: Sequence[Side], bases: Sequence[Array], scale: float
) -> list[Sums]:
    """The pass: all that leaves a chunk of images is one `Sums` for each side."""
    check_values(images, non_negative=True)
    xp, sums = get_namespace(images), []
    for side, basis in zip(sides, bases, strict=True):
        lines = side.extract_lines(images)
        if side.axis == 1:
            # Laid side by side, the images are copied in whole rows: faster than transposing.
            stacked = xp.reshape(xp.permute_dims(lines, (2, 0, 1)), (basis.shape[1], -1))
            lines = to_floats(stacked, scale).T
        else:
            lines = to_floats(xp.reshape(lines, (-1, basis.shape[1])), scale)
        solved = solve_coefficients(lines, basis, _PASS_SWEEPS, _PASS_TOL)
        sums.append(Sums(*(widen(solved @ operand_rows) for operand_rows in (solved.T, lines))))
    return sums


def solve_coefficients(lines: Array, basis: Array, sweeps: int, tol: float = 0.0) -> Array:
    return solve_least_squares(basis @ basis.T, basis @ lines.T, sweeps, tol)


def _refit_basis(fit: LineFit, sums: Sums) -> LineFit:
    basis = solve_least_squares(
        sums.gram, sums.cross, _BASIS_SWEEPS, start=convert_like(fit.basis, sums.gram)
    )
    return replace(fit, basis=convert_like(normalize_rows(basis), fit.basis), steps=fit.steps + 1)


def normalize_rows(basis: Array) -> Array:
    xp = get_namespace(basis)
    norms = xp.linalg.vector_norm(basis, axis=1, keepdims=True)
    # A component that nothing uses becomes its bump again, so that the basis keeps its rank.
    default_basis = initialization.create_gaussian_basis(*basis.shape)
    default_basis = convert_like(
        default_basis / np.linalg.norm(default_basis, axis=1, keepdims=True), basis
    )
    return xp.where(
        norms > 0, basis / xp.where(norms > 0, norms, convert_like(1, norms)), default_basis
    )


def _fit_sample(
    images: Array, sides: Sequence[Side], options: SolverOptions, init: str | None, seed: int
) -> list[LineFit]:
    scale = get_safe_scale(check_values(images, non_negative=True))

    def fit(side: Side) -> LineFit:
        return fit_lines(side.extract_lines(images), side.rank, scale, options, init, seed)

    return map_threads(fit, sides)


def fit_lines(
    lines: Array, rank: int, scale: float, options: SolverOptions, init: str | None, seed: int
) -> LineFit:
    """Fit a basis to an (images × lines × length) array, using no more of it than it needs."""
    order = np.random.default_rng(seed).permutation(lines.shape[0] * lines.shape[1])
    sample_count = get_sample_size(len(order), rank)
    if init is None and options.solver == "mu":
        init = "random"  # The paper's start: multiplicative steps cannot leave a bump's zeros.
    is_named = init not in (None, "bumps")
    sample = _gather(lines, order if is_named else order[:sample_count], scale)
    if is_named:
        fit = matrix.factorize(create_operand(sample), rank, options, init, seed)
    elif init is None and not _is_smooth(sample, rank):
        sample = _gather(lines, order[: _ROUGH_SAMPLE_FACTOR * sample_count], scale)
        fit = matrix.factorize(create_operand(sample), rank, options, None, seed)
    else:
        basis = convert_like(initialization.create_gaussian_basis(rank, lines.shape[2]), sample)
        # Multiplicative steps need coefficients that are positive wherever it matters.
        left = (
            basis @ sample.T
            if options.solver == "mu"
            else solve_coefficients(sample, basis, sweeps=2)
        )
        fit = matrix.resume_fit(create_operand(sample), Factors(left, basis), options)
        if len(order) <= _MAX_REFINED_LINES and options.solver != "mu":
            sample = _gather(lines, order, scale)
            fit = replace(fit, left=solve_coefficients(sample, fit.right, _PASS_SWEEPS, _PASS_TOL))
            fit = matrix.resume_fit(
                create_operand(sample), fit, replace(options, tol=options.tol / 10)
            )
    share = lines.shape[1] / sample.shape[0]
    scatter = sample.T @ sample * share if lines.shape[2] <= MAX_SCATTER_LENGTH else None
    return LineFit(normalize_rows(fit.right), fit.steps, scatter, scale)


def get_sample_size(lines: int, rank: int) -> int:
    return max(MIN_LINES, _LINES_PER_COMPONENT * rank, int(_SAMPLED_FRACTION * lines))


def _gather(lines: Array, chosen: np.ndarray, scale: float) -> Array:
    if is_foreign(lines):
        flat = get_namespace(lines).reshape(lines, (-1, lines.shape[2]))
        return to_floats(take_rows(flat, chosen), scale)
    return to_floats(lines[np.divmod(np.sort(chosen), lines.shape[1])], scale)


def _is_smooth(lines: Array, rank: int) -> bool:
    xp, length = get_namespace(lines), lines.shape[1]
    bumps = convert_like(
        initialization.create_gaussian_basis(max(rank, min(20, length // 2)), length), lines
    )
    sample = lines[:: max(1, lines.shape[0] // 256), :]
    centered = sample - xp.mean(sample, axis=1, keepdims=True)
    kept = centered @ initialization.orthonormalize_columns(bumps.T)
    return compute_inner_product(kept, kept) >= (1 - _MAX_SMOOTH_RESIDUAL) * compute_inner_product(
        centered, centered
    )
