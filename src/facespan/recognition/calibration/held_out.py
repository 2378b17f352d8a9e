"""Thresholds for a method that has no prior, measured on the gallery's own people."""

import zlib
from typing import Any

import numpy as np
from sklearn.base import clone

from facespan._core.progress import track
from facespan._core.threads import sample_evenly
from facespan.recognition.calibration.tail import Tail
from facespan.recognition.calibration.thresholds import Calibration

_FOLDS = 5
_MAX_HELD_OUT_PEOPLE = 200
"""Each fold is one more fit, so folds are held out only until this many strangers are scored."""
_PROBES_PER_PERSON = 12
"""One person's photos count as one piece of evidence, so more would only take time."""


def calibrate(estimator: Any, faces: np.ndarray, person: np.ndarray) -> Calibration:
    """Hold out each fifth of the people in turn as impostors. `person` counts from 0."""
    photos = np.split(np.argsort(person, kind="stable"), np.bincount(person).cumsum()[:-1])
    # An arbitrary order that, unlike a shuffle, one more person leaves all but unchanged.
    order = np.argsort(
        [zlib.crc32(faces[indices[0]].tobytes()) for indices in photos], kind="stable"
    )
    folds = np.array_split(order, _FOLDS)
    rounds = min(_FOLDS, -(-_MAX_HELD_OUT_PEOPLE // len(folds[0])))
    rows, probe_people, own_scores = [], [], []
    for number in track(range(rounds), "Calibrating", rounds):
        strangers = folds[number][:_MAX_HELD_OUT_PEOPLE]
        probes = np.concatenate(
            [sample_evenly(photos[person_id], _PROBES_PER_PERSON) for person_id in strangers]
        )
        # Another fifth each give up one photo, to show how often the right name comes.
        held_out = [
            photos[person_id][-1]
            for person_id in folds[number - 1][:_MAX_HELD_OUT_PEOPLE]
            if len(photos[person_id]) > 1
        ]
        train = np.setdiff1d(np.flatnonzero(~np.isin(person, strangers)), held_out)
        model = clone(estimator).fit(faces[train], person[train])
        scores = model.score_clients(faces[[*probes, *held_out]]).astype(float)
        rows += list(scores[: len(probes)])
        probe_people += person[probes].tolist()
        for photo, row in zip(held_out, scores[len(probes) :], strict=True):
            own_scores.append(row.max() if model.classes_[row.argmax()] == person[photo] else None)

    best, people, sizes = (
        np.array([row.max() for row in rows]),
        np.array(probe_people),
        [*map(len, rows)],
    )
    start = float(np.median(best))
    return Calibration(
        Tail.fit(best, people, start),
        Tail.fit(np.concatenate(rows), people.repeat(sizes), start),
        tries=len(photos) / float(np.mean(sizes)),
        held_out=len(set(probe_people)),
        own_scores=own_scores,
    )
