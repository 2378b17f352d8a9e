"""Cross-fitting: every sample is judged by spaces that were learned without its people."""

from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from facespan._core.threads import split_range
from facespan.builtin.edges import measure_edges
from training.builtin_prior.fitting import (
    NUDGES,
    RECIPES,
    concatenate_samples,
    fit_conditions,
    fit_spaces,
    observe,
)
from training.builtin_prior.samples import SMALL_GROUP_SIZE
from training.datasets import TRAINING_FOLDS

STUDIO_REPEATS = 4
"""Clean laboratory photos are few among the samples, and common among users'."""


def measure_samples(sample, as_probes=True):
    return concatenate_samples(
        [
            measure_edges(sample.faces[index], as_probes)
            for index in split_range(len(sample.faces), 32)
        ]
    )


def cross_fit(clean, degraded):
    """The prior to ship, and for each fold one whose spaces never saw that fold."""
    partial, seen_clean, seen_degraded = collect_observations(clean, degraded)
    studio = [
        seen
        for seen, sample in zip(seen_degraded, degraded, strict=True)
        if sample.source != "lfw" and not sample.kinds and len(sample.faces) > SMALL_GROUP_SIZE
    ]
    whole = fit_conditions(partial[-1], seen_clean, seen_degraded + STUDIO_REPEATS * studio)

    def completed(prior):
        spaces = {
            k: replace(v, strangers=whole.spaces[k].strangers) for k, v in prior.spaces.items()
        }
        return replace(whole, spaces=spaces, clean=prior.clean)

    # The thresholds are measured on LFW, which has no studio, so only what is shipped gets this.
    spaces = {
        k: replace(v, least_shared=np.float32(RECIPES[k].least_shared))
        for k, v in whole.spaces.items()
    }
    return replace(whole, spaces=spaces), [completed(prior) for prior in partial[:-1]]


def collect_observations(clean, degraded):
    partial = []
    for fold in range(TRAINING_FOLDS + 1):
        others = [sample for sample in clean if sample.fold != fold]
        actual = [measure_samples(other) for other in others]
        actual = [
            sample._replace(views={k: v[..., :NUDGES, :].copy() for k, v in sample.views.items()})
            for sample in actual
        ]
        partial.append(
            fit_spaces(concatenate_samples(actual), np.concatenate([e.names for e in others]))
        )
    run = Parallel(-1, prefer="threads")
    seen = [
        run(delayed(_observe_fold)(partial[sample.fold], sample) for sample in samples)
        for samples in (clean, degraded)
    ]
    return partial, *seen


def _observe_fold(prior, sample):
    clean_faces = measure_samples(replace(sample, faces=sample.clean_faces), as_probes=False)
    return observe(prior, measure_samples(sample), clean_faces, sample.names)
