"""Least-squares NMF of one matrix, in stages: a start, steps on a sketch, and steps on the data."""

from dataclasses import replace

import numpy as np

from facespan._core.arrays import (
    Array,
    compute_inner_product,
    convert_like,
    get_namespace,
    get_stored_values,
)
from facespan._core.threads import map_threads, split_range
from facespan.decomposition.solvers import initialization
from facespan.decomposition.solvers.alternating import alternate
from facespan.decomposition.solvers.merging import merge_components
from facespan.decomposition.solvers.operands import Dense, Operand, Sketch, Sparse, split_rows
from facespan.decomposition.solvers.problem import Factors, SolverOptions
from facespan.decomposition.solvers.updates import NO_PENALTY, Penalty, solve_least_squares

STARTS = (None, "nndsvd", "nndsvda", "nndsvdar", "random", "custom")

# These were tuned on the benchmark's tuning matrices.
_EXTRA_FRACTION = 0.25
_MIN_EXTRA = 5
_EXTENDED_STEPS = 4
_OVERSAMPLING = 5
"""The sketch's rank beyond the number of components."""
_START_PRODUCTS = 3
_SKETCH_PRODUCTS = 5
"""An SVD that replaces the data must be more accurate than one that only initializes."""
_SKETCH_SAVING = 4
"""A sketch replaces the data if its products are this many times cheaper."""
_SKETCH_TOL = 2
"""A sketch is only near the data, so it is fitted to this multiple of `tol`."""
_MIN_SAMPLE_SIZE = 1024
_SAMPLED_PER_COMPONENT = 50
"""The size of a sample of a sketch's long side."""
_WINDOW = 3
"""The number of steps over which the rate of convergence is measured."""
_WINDOW_AFTER_SKETCH = 1

_EXACT_SWEEPS = 200
_EXACT_TOL = 1e-6
_LAST_SWEEPS = 30
"""A fit's own left factor is already close to the exact one."""
_LAST_TOL = 1e-5


def factorize(
    data: Dense | Sparse, rank: int, options: SolverOptions, init: str | Factors | None, seed: int
) -> Factors:
    """`init` names a start, or is one."""
    values, rng = get_stored_values(data.array), np.random.default_rng(seed)
    energy, width = (
        compute_inner_product(values, values),
        _get_extended_rank(rank, data) + _OVERSAMPLING,
    )
    # A sample of a dense matrix's long side pays even where the sketch is barely smaller.
    is_sampled = init is None and isinstance(data, Dense) and not options.is_penalized
    length = _get_sample_size(max(data.shape), rank) if is_sampled else max(data.shape)
    sketched = (
        options.solver != "mu"
        and options.max_iter >= 2 * _EXTENDED_STEPS
        and _SKETCH_SAVING * width * (length + min(data.shape)) < data.cost
    )
    if init is None and rank > min(data.shape):
        init = "random"
    if not sketched and (isinstance(init, Factors) or init == "random"):
        return alternate(data, create_start(data, rank, init, rng), energy, options, _WINDOW)

    products = _SKETCH_PRODUCTS if sketched else _START_PRODUCTS
    svd = initialization.compute_truncated_svd(data, width, products, values, rng)
    if not sketched:
        if init is None and options.solver != "mu":
            fit = _initialize_by_merging(data, svd, rank, energy, options)
        else:
            fit = create_start(data, rank, init, rng, svd)
        return alternate(data, fit, energy, options, _WINDOW)
    # A tenth of the steps are kept for the data.
    rough = replace(options, tol=_SKETCH_TOL * options.tol, max_iter=options.max_iter * 9 // 10)
    if init is None:
        fit = _fit_sketch(svd, rank, energy, rough, rng)
    else:
        fit = alternate(svd, create_start(data, rank, init, rng, svd), energy, rough, _WINDOW)
    return alternate(data, fit, energy, options, _WINDOW_AFTER_SKETCH)


def _fit_sketch(
    svd: Sketch, rank: int, energy: float, options: SolverOptions, rng: np.random.Generator
) -> Factors:
    """If one side is long, a sample of it nearly settles the other side's factor."""
    if svd.shape[0] < svd.shape[1] and not options.is_penalized:
        return _fit_sketch(svd.T, rank, energy, options, rng).T
    size = _get_sample_size(svd.shape[0], rank)
    sample = svd if options.is_penalized or size == svd.shape[0] else svd.sample(size, rng)
    start = _initialize_by_merging(sample, sample, rank, energy, options)
    fit = alternate(sample, start, energy, options, _WINDOW)
    if sample is svd:
        return fit
    left = solve_left(svd, fit.right, NO_PENALTY, _LAST_SWEEPS)
    return alternate(svd, replace(fit, left=left), energy, options, _WINDOW_AFTER_SKETCH)


def _get_sample_size(length: int, rank: int) -> int:
    """All of `length`, unless a sample would halve it."""
    size = max(_MIN_SAMPLE_SIZE, _SAMPLED_PER_COMPONENT * rank)
    return size if length >= 2 * size else length


def _get_extended_rank(rank: int, data: Operand) -> int:
    extra_count = min(int(_EXTRA_FRACTION * rank) + _MIN_EXTRA, rank)
    return max(rank, min(rank + extra_count, *data.shape))


def _initialize_by_merging(
    data: Operand, svd: Sketch, rank: int, energy: float, options: SolverOptions
) -> Factors:
    """Take a few steps with extra components, and then merge components down to `rank`.

    These steps have no penalties, since an L1 penalty would zero components before they are useful.
    """
    steps = min(_EXTENDED_STEPS, options.max_iter // 2)
    start = initialization.select_largest_parts(svd, rank, _get_extended_rank(rank, data))
    fit = alternate(data, start, energy, SolverOptions(tol=0, max_iter=steps), steps)
    return merge_components(fit, rank)


def create_start(
    data: Dense | Sparse,
    rank: int,
    init: str | Factors | None,
    rng: np.random.Generator,
    svd: Sketch | None = None,
) -> Factors:
    """One of scikit-learn's starts. None is "nndsvda" on the data scaled to 0–1."""
    if isinstance(init, Factors):
        return init
    values = get_stored_values(data.array)
    xp = get_namespace(values)
    mean = float(xp.sum(values)) / (data.shape[0] * data.shape[1])
    if init == "random" or rank > min(data.shape):
        left, right = (
            initialization.create_random_factor(rank, length, mean, rng) for length in data.shape
        )
        return Factors(left, right).convert_like(values)
    svd = svd or initialization.compute_truncated_svd(
        data, rank + _OVERSAMPLING, _SKETCH_PRODUCTS, values, rng
    )
    start = initialization.initialize_nndsvd(svd, rank)
    if init == "nndsvd" or not mean:
        return start

    def fill_zeros(factor: Array) -> Array:
        fill = mean / float(xp.max(values)) ** 0.5 if init is None else mean
        if init == "nndsvdar":
            fill = mean / 100 * np.abs(rng.standard_normal(factor.shape))
        return xp.where(factor > 0, factor, convert_like(fill, factor))

    return Factors(fill_zeros(start.left), fill_zeros(start.right))


def resume_fit(data: Dense | Sparse, fit: Factors, options: SolverOptions) -> Factors:
    values = get_stored_values(data.array)
    return alternate(data, fit, compute_inner_product(values, values), options, _WINDOW)


def solve_left(data: Operand, right: Array, penalty: Penalty, sweeps: int = _EXACT_SWEEPS) -> Array:
    """The exact left factor for a fixed right one."""
    gram, product = right @ right.T, data.bind(right)

    def solve(part: slice) -> Array:
        return solve_least_squares(gram, product(part), sweeps, _EXACT_TOL, penalty)

    return get_namespace(right).concat(map_threads(solve, split_rows(data, right)), axis=1)


def finalize_fit(
    data: Dense | Sparse, fit: Factors, penalty: Penalty, keeps_left: bool
) -> tuple[Factors, float]:
    """Return the fit with nearly the left factor of `solve_left`, and its squared error."""
    xp, right = get_namespace(fit.right), fit.right
    gram, product = right @ right.T, data.bind(right)
    sweeps = 0 if keeps_left else _LAST_SWEEPS

    def solve(part: slice) -> tuple[Array, float]:
        cross = product(part)
        left = solve_least_squares(gram, cross, sweeps, _LAST_TOL, penalty, fit.left[:, part])
        return left, compute_inner_product(left, gram @ left - 2 * cross)

    lefts, changes = zip(*map_threads(solve, split_rows(data, right)), strict=True)
    left, values = xp.concat(lefts, axis=1), get_stored_values(data.array)
    energy = compute_inner_product(values, values)
    error = energy + sum(changes)
    if isinstance(data, Dense) and error < 1e4 * xp.finfo(right.dtype).eps * energy:
        error = 0.0  # The short way has cancelled to noise.
        for rows in split_range(data.shape[0], max(1, 2**20 // data.shape[1])):
            residual = data.array[rows, :] - left[:, rows].T @ right
            error += compute_inner_product(residual, residual)
    return replace(fit, left=left), error
