"""Turning scores into identifications and verifications."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from facespan._core.probes import Probe
from facespan.gallery.results import Candidate, Identification, Verification
from facespan.recognition.assignment import assign_rows
from facespan.recognition.base import Encoder, Scorer
from facespan.recognition.calibration.tail import check_rate
from facespan.recognition.calibration.thresholds import Calibration
from facespan.recognition.quality import get_rejection_reason
from facespan.storage.settings import Settings
from facespan.storage.snapshot import GallerySnapshot

NO_MATCH_REASON = "not alike enough to anyone enrolled"


@dataclass(frozen=True)
class Decider:
    encoder: Encoder
    scorer: Scorer
    calibration: Calibration
    snapshot: GallerySnapshot
    settings: Settings
    top_k: int = 0

    @property
    def names(self) -> list[str]:
        return self.snapshot.names

    @cached_property
    def threshold(self) -> float:
        check_rate(self.settings.stranger_rate, self.calibration.tries)
        return self.get_threshold(1)

    def get_threshold(self, fraction: float) -> float:
        """Return the threshold for `fraction` times the stated stranger rate."""
        calibration, rate = self.calibration, fraction * self.settings.stranger_rate
        return calibration.strangers.get_threshold(rate, calibration.tries)

    def identify_probes(
        self, path: str | None, probes: Sequence[Probe], scores: np.ndarray | None = None
    ) -> list[Identification]:
        """Identify faces that appear together, so that each name is given at most once."""
        if scores is None:
            scores = self.scorer.score_clients(probes)
        rejection_reasons = [get_rejection_reason(probe) for probe in probes]
        passing = np.flatnonzero((scores >= self.threshold).any(axis=0))
        margins = np.where(
            np.array(rejection_reasons, bool)[:, None], -1, scores[:, passing] - self.threshold
        )
        chosen = {row: int(passing[column]) for row, column in assign_rows(margins).items()}
        return [
            self._build_identification(
                path, probe, scores[row], chosen.get(row), rejection_reasons[row]
            )
            for row, probe in enumerate(probes)
        ]

    def _build_identification(
        self,
        path: str | None,
        probe: Probe,
        scores: np.ndarray,
        client: int | None,
        rejection_reason: str | None,
    ) -> Identification:
        best, calibration = int(scores.argmax()), self.calibration
        score = float(scores[best if client is None else client])
        reason = None
        if client is None:
            reason = rejection_reason or (
                describe_duplicate_match(self.names[best])
                if score >= self.threshold
                else NO_MATCH_REASON
            )
        person_id, metadata = (
            (None, None) if client is None else self.snapshot.describe_client(client)
        )
        return Identification(
            path,
            "unknown" if client is None else "match",
            None if client is None else self.names[client],
            self.names[best],
            score,
            calibration.strangers.get_rate(score, calibration.tries),
            probe.face.known_box,
            quality=round(probe.quality, 3),
            reason=reason,
            page=probe.face.page,
            person_id=person_id,
            metadata=metadata,
            candidates=self._list_candidates(scores),
        )

    def _list_candidates(self, scores: np.ndarray) -> list[Candidate]:
        if not (count := min(self.top_k, len(scores))):
            return []
        best, calibration = np.sort(np.argpartition(scores, -count)[-count:]), self.calibration
        return [
            Candidate(
                self.names[client],
                float(scores[client]),
                calibration.strangers.get_rate(scores[client], calibration.tries),
                *self.snapshot.describe_client(client),
            )
            for client in best[np.argsort(-scores[best], kind="stable")]
        ]

    def verify_probe(self, path: str | None, probe: Probe, client: int) -> Verification:
        score = self.scorer.score_claim(probe, client)
        result = verify_claim(probe, score, self.calibration, self.settings)
        person_id, metadata = self.snapshot.describe_client(client)
        return replace(
            result, path=path, name=self.names[client], person_id=person_id, metadata=metadata
        )


def verify_claim(
    probe: Probe, score: float, calibration: Calibration, settings: Settings
) -> Verification:
    tail, reason = calibration.claims, get_rejection_reason(probe)
    match = not reason and score >= tail.get_threshold(settings.false_accept_rate)
    return Verification(
        None,
        "match" if match else "no-match",
        match,
        None,
        score,
        tail.get_rate(score),
        probe.face.known_box,
        round(probe.quality, 3),
        reason,
        networks=settings.model is not None,
    )


def describe_duplicate_match(name: str) -> str:
    return f"another face in the picture is more like {name!r}"
