"""The named methods other than the recogniser, behind a gallery."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from facespan._core.errors import InputError
from facespan._core.probes import Photos, Probe
from facespan.recognition.calibration.thresholds import Calibration
from facespan.recognition.methods import make_method

MIN_PEOPLE = 8
"""With fewer, too few can be held out to set a threshold."""


@dataclass(frozen=True)
class Classical:
    estimator: Any
    calibration: Calibration

    @staticmethod
    def check(method: str, people: int) -> None:
        if people < MIN_PEOPLE:
            raise InputError(
                f"The method {method} needs at least {MIN_PEOPLE} people to be calibrated, and "
                f"there are {people}; the default method works from one person up"
            )

    @classmethod
    def fit(cls, method: str, photos: Photos, calibration: Calibration | None) -> Self:
        """Fitting is quick, and calibrating is not: pass the calibration if it is known."""
        from facespan.recognition.calibration.held_out import calibrate

        cls.check(method, len(photos.counts))
        person = np.repeat(np.arange(len(photos.counts)), photos.counts)
        crops = np.stack([face.crop for face in photos.read_faces(np.arange(len(person)))])
        estimator = make_method(method).fit(crops, person)
        return cls(estimator, calibration or calibrate(estimator, crops, person))

    def score_clients(self, probes: Sequence[Probe]) -> np.ndarray:
        return self.estimator.score_clients(np.array([probe.face.crop for probe in probes]))

    def score_claim(self, probe: Probe, client: int) -> float:
        return float(self.score_clients([probe])[0, client])
