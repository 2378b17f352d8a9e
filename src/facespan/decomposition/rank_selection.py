"""Choosing the rank of an NMF by its error on held-out entries."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from facespan._core.arrays import get_stored_values, to_host
from facespan._core.progress import track
from facespan._core.validation import check_integer, check_number, derive_seed
from facespan.decomposition.masks import apply_mask, split_masked_array
from facespan.decomposition.nmf import NMF, get_beta
from facespan.decomposition.solvers import completion
from facespan.decomposition.solvers.masked import Masked, MaskedSparse
from facespan.decomposition.solvers.problem import Factors

_RESOLUTION = 1e-3


@dataclass(frozen=True)
class RankSelection:
    """What `select_rank` measured. The arrays have one value for each of `ranks`."""

    best_rank: int
    """The lowest whose error is within one standard error of the lowest error."""
    ranks: np.ndarray
    errors: np.ndarray
    """On held-out entries: the root of twice the mean divergence. For least squares, the RMSE."""
    standard_errors: np.ndarray
    """The standard error, over the repeats, of each error's difference from the lowest."""
    training_errors: np.ndarray
    """The same measure on the entries that were fitted."""

    def plot(self, ax: Any = None) -> Any:
        """Draw both errors against the rank on a Matplotlib `ax` or a new one, and return it."""
        from matplotlib.ticker import MaxNLocator

        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        ax.errorbar(
            self.ranks, self.errors, self.standard_errors, fmt="o-", label="Held-out entries"
        )
        ax.plot(self.ranks, self.training_errors, ".--", label="Fitted entries")
        ax.axvline(self.best_rank, color="0.5", linestyle=":", label=f"Best rank: {self.best_rank}")
        ax.set(xlabel="Rank", ylabel="Error")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.legend()
        return ax


def select_rank(
    X: Any,
    ranks: Iterable[int],
    *,
    mask: Any = None,
    held_out: float = 0.1,
    repeats: int = 3,
    random_state: Any = None,
    **parameters: Any,
) -> RankSelection:
    """Fit `NMF` at each rank with some entries hidden, and measure how well it predicts them.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
        Without a sparse `mask`, the zeros of a sparse X are observed values, and it is made dense.
    ranks : iterable of int
    mask : array or sparse matrix, optional
        As for `NMF.fit_transform`. Only observed entries are held out.
    held_out : float, default 0.1
        The fraction of the entries that each repeat hides.
    repeats : int, default 3
        At least 2. All ranks see the same splits.
    random_state : int, RandomState or None
        None gives the same result in every run.
    **parameters
        For `NMF`, such as `beta_loss`.
    """
    if not isinstance(ranks, Iterable):
        raise TypeError(f"Expected several ranks, such as range(1, 10), got {ranks!r}.")
    if not (candidates := sorted({check_integer("each rank", rank) for rank in ranks})):
        raise ValueError("Expected at least one rank.")
    if not 0 < check_number("held_out", held_out, maximum=1) < 1:
        raise ValueError(f"Expected held_out between 0 and 1, got {held_out!r}.")
    X, mask = split_masked_array(to_host(X), None if mask is None else to_host(mask))
    X = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], ensure_all_finite=False)
    data = apply_mask(X, np.ones((1, 1), bool) if mask is None else mask)
    rng, results = np.random.default_rng(seed := derive_seed(random_state)), []
    for _ in track(range(check_integer("repeats", repeats, minimum=2)), "Choosing a rank", repeats):
        splits = _split_entries(data, held_out, rng)
        models = (NMF(rank, random_state=seed, **parameters) for rank in candidates)
        results.append([_measure_errors(model, *splits) for model in models])
    training_errors, errors = np.moveaxis(np.array(results), 2, 0)
    excess = errors - errors[:, [errors.mean(axis=0).argmin()]]
    standard_errors = excess.std(axis=0, ddof=1) / np.sqrt(repeats)
    # A gain this small is the solver's tolerance, and no evidence of another component.
    resolution = _RESOLUTION * errors.mean(axis=0).max()
    best = np.flatnonzero(excess.mean(axis=0) <= np.maximum(standard_errors, resolution))[0]
    means = errors.mean(axis=0), standard_errors, training_errors.mean(axis=0)
    return RankSelection(candidates[best], np.array(candidates), *means)


def _split_entries(data: Masked, fraction: float, rng: np.random.Generator) -> list[Masked]:
    """The entries to fit, and those held out."""
    weights, splits = get_stored_values(data.weights), []
    is_held_out = rng.random(weights.shape, np.float32) < fraction
    for is_chosen in (~is_held_out, is_held_out):
        if not (chosen := weights * is_chosen).any():
            raise ValueError(f"X has too few observed entries to hold out {fraction:.0%} of them.")
        if isinstance(data, MaskedSparse):
            chosen = sparse.csr_array(
                (chosen, data.weights.indices, data.weights.indptr), data.shape
            )
        splits.append(apply_mask(data.array, chosen))
    return splits


def _measure_errors(model: NMF, training: Masked, held_out: Masked) -> list[float]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        left = model.fit_transform(training.array, mask=training.weights)
    fit, beta = Factors(left.T, model.components_), get_beta(model.beta_loss)
    return [
        (max(completion.compute_loss(part, fit, beta), 0) / part.weights.sum()) ** 0.5
        for part in (training, held_out)
    ]
