"""One-to-many measures.

`scores` is (probes × enrolled people). `truth` is each probe's own column, or −1 for a stranger.
A tie counts against the probe, and so does a failure to acquire.
"""

import numpy as np
from numpy.typing import ArrayLike

from facespan._core.errors import InputError
from facespan._core.masks import check_unmasked
from facespan.metrics.verification import threshold_for_fmr


def ranks(scores: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Return the rank of each enrolled probe's own person, from 1, or infinity for a NaN score.

    Parameters
    ----------
    scores : array of shape (n_probes, n_people)
    truth : array of shape (n_probes,)
        Each probe's own column, or −1 for a stranger.
    """
    scores, truth = _check_scores(scores, truth)
    scores, truth = scores[truth >= 0], truth[truth >= 0]
    if not len(truth):
        raise InputError("There are no probes of enrolled people.")
    genuine_scores = scores[np.arange(len(truth)), truth]
    return np.where(
        np.isnan(genuine_scores), np.inf, (scores >= genuine_scores[:, None]).sum(axis=1)
    )


def rank_k(scores: ArrayLike, truth: ArrayLike, k: int = 1) -> float:
    """The fraction of enrolled probes whose person is among the first `k`.

    Parameters
    ----------
    scores : array of shape (n_probes, n_people)
    truth : array of shape (n_probes,)
        Each probe's own column, or −1 for a stranger.
    k : int, default 1
    """
    return float(np.mean(ranks(scores, truth) <= k))


def cmc(scores: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """The cumulative match characteristic: `rank_k` for k = 1, 2, …

    Parameters
    ----------
    scores : array of shape (n_probes, n_people)
    truth : array of shape (n_probes,)
        Each probe's own column, or −1 for a stranger.
    """
    sorted_ranks = np.sort(ranks(scores, truth))
    return sorted_ranks.searchsorted(np.arange(np.shape(scores)[1]) + 1, "right") / len(
        sorted_ranks
    )


def open_set_errors(
    scores: ArrayLike, truth: ArrayLike, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the strangers who get a name, and of enrolled probes that miss their own.

    Parameters
    ----------
    scores : array of shape (n_probes, n_people)
    truth : array of shape (n_probes,)
        Each probe's own column, or −1 for a stranger.
    threshold : float
    """
    scores, truth = _check_scores(scores, truth)
    named = np.fmax.reduce(scores, axis=1) >= np.float64(threshold)
    if (truth >= 0).all():
        raise InputError("There are no probes of strangers.")
    return named[truth < 0], ~named[truth >= 0] | (ranks(scores, truth) > 1)


def open_set_rates(scores: ArrayLike, truth: ArrayLike, threshold: float) -> tuple[float, float]:
    """FPIR and FNIR.

    Parameters
    ----------
    scores : array of shape (n_probes, n_people)
    truth : array of shape (n_probes,)
        Each probe's own column, or −1 for a stranger.
    threshold : float
    """
    named, missed = open_set_errors(scores, truth, threshold)
    return float(named.mean()), float(missed.mean())


def threshold_for_fpir(stranger_scores: ArrayLike, rate: float) -> float:
    """The lowest threshold that names at most `rate` of these strangers, one to a row.

    Parameters
    ----------
    stranger_scores : array of shape (n_strangers, n_people)
    rate : float
        From 0 to 1.
    """
    return threshold_for_fmr(
        np.fmax.reduce(np.asarray(check_unmasked(stranger_scores)), axis=1), rate
    )


def _check_scores(scores: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    scores, truth = np.asarray(check_unmasked(scores)), np.asarray(truth)
    if scores.ndim != 2 or truth.shape != scores.shape[:1]:
        raise InputError(
            f"Expected scores of shape (probes, people) and one truth for each probe, "
            f"got {scores.shape} and {truth.shape}."
        )
    if truth.dtype.kind not in "iu" or (truth >= scores.shape[1]).any():
        raise InputError(f"Expected column numbers below {scores.shape[1]} as the truth, or -1.")
    return scores, truth
