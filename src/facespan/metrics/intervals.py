"""95% confidence intervals. One person's scores rise and fall together, so people are resampled."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from facespan._core.masks import check_unmasked
from facespan.metrics.verification import equal_error

Interval = tuple[float, float]

_RESAMPLES = 1000
_THRESHOLDS = 200


def resample_totals(counts: np.ndarray, seed: int = 0) -> np.ndarray:
    """`counts` has a row for each person. The same seed draws the same people."""
    rng, people, counts = np.random.default_rng(seed), len(counts), counts.astype(float)
    draws = (rng.integers(people, size=people) for _ in range(_RESAMPLES))
    return np.array([np.bincount(drawn, minlength=people) @ counts for drawn in draws])


def get_central_interval(values: np.ndarray) -> Interval:
    low, high = np.nanquantile(values, [0.025, 0.975])
    return float(low), float(high)


def bootstrap(
    counts: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray], seed: int = 0
) -> Interval:
    """`counts` has a row for each person. `statistic` maps rows of their totals to values.

    Parameters
    ----------
    counts : array of shape (n_people, n_counts)
    statistic : callable
    seed : int, default 0
    """
    if len(counts) < 2:
        return 0.0, 1.0  # One person gives no estimate of the variance between people.
    with np.errstate(invalid="ignore", divide="ignore"):
        return get_central_interval(statistic(resample_totals(counts, seed)))


def rate_interval(errors: ArrayLike, people: ArrayLike, seed: int = 0) -> Interval:
    """The 95% interval of an error rate. `errors` marks the trials, and `people` has their
    owners.

    Parameters
    ----------
    errors : boolean array of shape (n_trials,)
    people : array of shape (n_trials,)
    seed : int, default 0
    """
    person = np.unique(people, return_inverse=True)[1]
    counts = np.stack([np.bincount(person, np.asarray(errors)), np.bincount(person)], axis=1)
    low, high = bootstrap(counts, lambda totals: totals[:, 0] / totals[:, 1], seed)
    bound = _compute_zero_error_bound(len(person))
    return min(low, 1 - bound), max(high, bound)


def eer_interval(
    genuine: ArrayLike,
    impostor: ArrayLike,
    genuine_people: ArrayLike,
    impostor_people: ArrayLike,
    seed: int = 0,
) -> Interval:
    """The 95% interval of the equal error rate. The people are those in each claim's probe.

    Parameters
    ----------
    genuine : array of shape (n_genuine,)
        The scores of true claims.
    impostor : array of shape (n_impostor,)
        The scores of false claims.
    genuine_people : array of shape (n_genuine,)
    impostor_people : array of shape (n_impostor,)
    seed : int, default 0
    """
    scores = [np.asarray(check_unmasked(values), float) for values in (genuine, impostor)]
    thresholds = list_eer_thresholds(*scores)
    all_people = np.union1d(np.unique(genuine_people), np.unique(impostor_people))
    counts = [
        count_person_errors(
            values, all_people.searchsorted(people), len(all_people), thresholds, kind
        )
        for values, people, kind in zip(
            scores, (genuine_people, impostor_people), (True, False), strict=True
        )
    ]

    def compute_eer(totals: np.ndarray) -> np.ndarray:
        fnmr, fmr = map(to_rates, np.split(totals, 2, axis=1))
        return take_at_crossing(fmr + fnmr, fmr, fnmr) / 2

    low, high = bootstrap(np.hstack(counts), compute_eer, seed)
    return low, max(high, _compute_zero_error_bound(len(scores[0])) / 2)


def list_eer_thresholds(genuine: np.ndarray, impostor: np.ndarray) -> np.ndarray:
    """Return thresholds around the equal error, which cover those of the resamples."""
    center = equal_error(genuine, impostor)
    quantiles = np.linspace(0, min(1.0, 4 * center.hter + 0.02), _THRESHOLDS // 2)
    near = [np.nanquantile(genuine, quantiles), np.nanquantile(impostor, 1 - quantiles)]
    return np.unique([*near[0], *near[1], center.threshold])


def count_person_errors(
    scores: np.ndarray, person: np.ndarray, people: int, thresholds: np.ndarray, genuine: bool
) -> np.ndarray:
    """A row for each person: their errors at each threshold, and last their number of claims."""
    bins = len(thresholds) + 1
    cells = (person * bins + thresholds.searchsorted(scores, "right"))[~np.isnan(scores)]
    counts = np.bincount(cells, minlength=people * bins).reshape(people, bins).cumsum(axis=1)
    if not genuine:
        counts[:, :-1] = counts[:, -1:] - counts[:, :-1]
    return counts


def to_rates(totals: np.ndarray) -> np.ndarray:
    return totals[:, :-1] / totals[:, -1:]


def take_at_crossing(values: np.ndarray, fmr: np.ndarray, fnmr: np.ndarray) -> np.ndarray:
    return values[np.arange(len(values)), np.abs(fmr - fnmr).argmin(axis=1)]


def _compute_zero_error_bound(trials: int) -> float:
    """Return the 95% upper bound on a rate with no error in `trials`, which resampling misses."""
    return 1 - 0.025 ** (1 / trials)
