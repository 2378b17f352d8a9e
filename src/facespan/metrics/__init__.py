"""Biometric error rates, as plain functions of scores, under the names of ISO/IEC 19795.

A higher score means more alike, and a claim is accepted when score ≥ threshold. A score of NaN
is a failure to acquire: it is counted apart from the comparison errors. Rates are fractions.

| Here | In the papers | Share of |
| --- | --- | --- |
| FMR, false match rate | FAR | impostor claims that are accepted |
| FNMR, false non-match rate | FRR | genuine claims that are refused |
| FPIR, false positive identification rate | | strangers who get a name |
| FNIR, false negative identification rate | | enrolled probes that miss their own name |
"""

from facespan.metrics.folds import fold_accuracies
from facespan.metrics.identification import (
    cmc,
    open_set_errors,
    open_set_rates,
    rank_k,
    ranks,
    threshold_for_fpir,
)
from facespan.metrics.intervals import bootstrap, eer_interval, rate_interval
from facespan.metrics.verification import (
    Curve,
    Rates,
    curve,
    equal_error,
    error_rates,
    threshold_for_fmr,
    threshold_for_fnmr,
)

__all__ = [
    "Curve",
    "Rates",
    "bootstrap",
    "cmc",
    "curve",
    "eer_interval",
    "equal_error",
    "error_rates",
    "fold_accuracies",
    "open_set_errors",
    "open_set_rates",
    "rank_k",
    "ranks",
    "rate_interval",
    "threshold_for_fmr",
    "threshold_for_fnmr",
    "threshold_for_fpir",
]
