"""Accuracy on pairs in folds, as LFW reports it."""

import numpy as np
from numpy.typing import ArrayLike

from facespan._core.errors import InputError
from facespan._core.masks import check_unmasked


def fold_accuracies(
    scores: ArrayLike, is_genuine: ArrayLike, folds: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Each fold's accuracy, and the threshold that it was judged at: the most accurate one on the
    other folds. Folds are in sorted order. A pair that scores NaN counts as a mistake.

    Parameters
    ----------
    scores : array of shape (n_pairs,)
    is_genuine : boolean array of shape (n_pairs,)
    folds : array of shape (n_pairs,)
        The fold of each pair.
    """
    values, truth, fold = (
        np.asarray(check_unmasked(scores), float),
        np.asarray(is_genuine, bool),
        np.asarray(folds),
    )
    is_scored, results = ~np.isnan(values), []
    if len(np.unique(fold[is_scored])) < 2:
        raise InputError("Expected scores in two folds or more.")
    for is_in_fold in (fold == number for number in np.unique(fold)):
        threshold = _find_best_threshold(
            values[is_scored & ~is_in_fold], truth[is_scored & ~is_in_fold]
        )
        results.append(
            ((is_scored & ((values >= threshold) == truth))[is_in_fold].mean(), threshold)
        )
    accuracies, thresholds = np.transpose(results)
    return accuracies, thresholds


def _find_best_threshold(scores: np.ndarray, is_genuine: np.ndarray) -> float:
    """Halfway between two scores; of equally good thresholds, the middle one."""
    values, value_indices = np.unique(scores, return_inverse=True)
    gains = np.r_[0, np.bincount(value_indices, np.where(is_genuine, -1, 1)).cumsum()]
    best = np.flatnonzero(gains == gains.max())
    cuts = np.r_[values[0], values[:-1] / 2 + values[1:] / 2, np.nextafter(values[-1], np.inf)]
    return float(cuts[best[len(best) // 2]])
