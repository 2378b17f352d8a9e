"""Run one method under one protocol: fit, and let every probe claim every enrolled person."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone

from facespan._core.errors import InputError
from facespan._core.progress import track
from facespan.evaluation.claims import Claims, Fold, Identities
from facespan.evaluation.methods import compute_class_scores, prepare_inputs
from facespan.io.datasets import Faces
from facespan.protocols import LausanneSplit, Split, ThreeWaySplit
from facespan.recognition.estimator import FaceRecognizer

MAX_CLAIMS = 50_000_000


def run_experiment(
    estimator: Any, faces: Faces, splits: Sequence[Split | ThreeWaySplit], name: str = "Evaluating"
) -> list[Fold]:
    """A photo in which no face was found is not enrolled, and scores NaN as a probe."""
    people, person = np.unique(faces.labels, return_inverse=True)
    score_claims = sum(len(np.unique(person[s.train])) * sum(map(len, s[1:])) for s in splits)
    if score_claims > MAX_CLAIMS:
        raise InputError(f"{score_claims:,} claims are more than the limit of {MAX_CLAIMS:,}")
    names = [str(name) for name in people]
    return [
        _run_fold(estimator, faces, split, person, names)
        for split in track(splits, name, len(splits))
    ]


def _run_fold(
    estimator: Any, faces: Faces, split: Split | ThreeWaySplit, person: np.ndarray, names: list[str]
) -> Fold:
    train = np.setdiff1d(split.train, faces.faceless)
    if not len(train):
        raise InputError("No face was found in any of the photos to enrol")
    enrolled = np.unique(person[split.train])
    # The network needs color and landmarks, which the stack of gray crops lacks.
    has_network = isinstance(estimator, FaceRecognizer) and estimator.model
    inputs = faces.detections if has_network and faces.detections is not None else faces.images
    inputs = prepare_inputs(estimator, inputs)
    started = perf_counter()
    model = clone(estimator).fit(inputs[train], person[train])
    fitted = perf_counter()

    def score_claims(probes: np.ndarray) -> Claims:
        has_face = ~np.isin(probes, faces.faceless)
        scores = np.full((len(probes), len(enrolled)), np.nan)
        if has_face.any():
            probe_scores = compute_class_scores(model, inputs[probes[has_face]])
            scores[np.ix_(has_face, enrolled.searchsorted(model.classes_))] = probe_scores
        row, column = np.indices(scores.shape, np.int32).reshape(2, -1)
        if isinstance(split, LausanneSplit):
            owner = person[probes][row]
            is_made = (owner == enrolled[column]) | ~np.isin(owner, enrolled)
            row, column = row[is_made], column[is_made]
        paths = [faces.paths[probe].as_posix() for probe in probes]
        identities = Identities(person[probes][row], enrolled[column], row, names, paths)
        return Claims(scores[row, column], identities.person == identities.claimed, identities)

    test = score_claims(split.test)
    seconds = fitted - started, (perf_counter() - fitted) / len(split.test)
    return Fold(
        test, score_claims(split.evaluation) if isinstance(split, ThreeWaySplit) else None, *seconds
    )
