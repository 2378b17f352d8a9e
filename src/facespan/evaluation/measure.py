"""Error rates from any systems' scores."""

import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from facespan import metrics
from facespan._core.errors import InputError
from facespan.evaluation.claims import Claims, Fold
from facespan.evaluation.outcome import Outcome
from facespan.evaluation.scores import read_scores
from facespan.evaluation.sections import build_result_sections
from facespan.evaluation.summary import Summary, find_eer_threshold, summarize_folds
from facespan.metrics.verification import check_threshold
from facespan.reports.page import Report


def measure(
    systems: Mapping[str, Any],
    *,
    evaluation: Mapping[str, Any] | None = None,
    threshold: float | None = None,
    fmr: float | None = None,
    distances: bool | Collection[str] = False,
) -> Outcome:
    """Compare systems by their scores, as the command `metrics` does.

    Parameters
    ----------
    systems : dict
        By name, each one's test scores: a score file's path, what `read_scores` gives, or a pair of
        arrays, (genuine, impostor).
    evaluation : dict
        Likewise, the scores on which each one's threshold is set.
    threshold, fmr : float
        The threshold itself; or the false match rate to set it for, in place of the equal error.
    distances : bool, or names
        Whether lower means more alike: for all of the systems, or for those that are named.
    """
    evaluation = evaluation or {}
    if threshold is not None and (fmr is not None or evaluation):
        raise InputError("`threshold` leaves nothing for `fmr` or an evaluation file to set")
    if not systems or (evaluation and evaluation.keys() != systems.keys()):
        raise InputError("Give scores for each system, and evaluation scores for all or for none")
    if isinstance(distances, bool):
        distances = [*systems] * distances
    reversed_ = {distances} if isinstance(distances, str) else set(distances)
    if unknown := reversed_ - systems.keys():
        raise InputError(f"There is no system {min(unknown)!r} to have distances")
    summaries = [
        _summarize_system(
            name,
            Fold(_to_claims(test), _to_claims(evaluation[name]) if evaluation else None),
            threshold,
            fmr,
            name in reversed_,
        )
        for name, test in systems.items()
    ]
    rules = dict.fromkeys("distance ≤" if name in reversed_ else "score ≥" for name in systems)
    text = f"A claim is accepted when its {' or '.join(rules)} the threshold."
    if evaluation or fmr is not None:
        criterion = "at the equal error" if fmr is None else f"for an FMR of {100 * fmr:g}%"
        source = "the evaluation file" if evaluation else "these same scores, which flatters it"
        text += f" The threshold was set {criterion} on {source}."
    report = Report(f"Error rates of {', '.join(systems)}", text, build_result_sections(summaries))
    return Outcome(report, [summary.figures for summary in summaries])


def _to_claims(scores: Any) -> Claims:
    if isinstance(scores, str | os.PathLike):
        return read_scores(scores)
    if isinstance(scores, tuple | list) and len(scores) == 2:
        return Claims.from_scores(*(np.asarray(values, float).ravel() for values in scores))
    if not isinstance(scores, Claims):
        raise InputError("Expected scores as a path, or as two arrays: (genuine, impostor)")
    return scores


def _summarize_system(
    name: str, fold: Fold, threshold: float | None, fmr: float | None, are_distances: bool
) -> Summary:
    if are_distances:
        fold = Fold(fold.test.negate_scores(), fold.evaluation and fold.evaluation.negate_scores())

    def choose_threshold(claims: Claims) -> float:
        if threshold is not None:
            return check_threshold(-threshold if are_distances else threshold)
        if fmr is None:
            return find_eer_threshold(claims)
        return metrics.threshold_for_fmr(claims.impostor, fmr)

    is_thresholded = threshold is not None or fmr is not None or fold.evaluation is not None
    summary = summarize_folds(name, [fold], choose_threshold if is_thresholded else None)
    if fold.evaluation:
        equal = metrics.equal_error(fold.evaluation.genuine, fold.evaluation.impostor)
        summary.figures["evaluation_eer"] = equal.hter
    if summary.figures["eer"] > 0.5:
        advice = "leave out" if are_distances else "if they are distances, add"
        logging.getLogger("facespan").warning(
            f"{name}: the equal error rate is above 50%; {advice} `distances`."
        )
    if not are_distances:
        return summary
    figures = {k: -v if k.endswith("threshold") else v for k, v in summary.figures.items()}
    return replace(summary, figures=figures, genuine=-summary.genuine, impostor=-summary.impostor)
