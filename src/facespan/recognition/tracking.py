"""Following faces from frame to frame."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import dist

import numpy as np

from facespan._core.probes import InMemoryPhotos, Probe
from facespan.recognition.assignment import assign_rows
from facespan.recognition.base import Encoder, Scorer
from facespan.recognition.calibration.thresholds import Calibration

MAX_AGE = 1.0
"""A face may go unseen for this many seconds and stay the same track."""
_MAX_DISPLACEMENT = 2.0
"""The maximum displacement between detections, in face widths."""
_FALSE_LINK_RATE = 0.001
"""The rate at which another person, at the same position after a cut, may continue a track."""


@dataclass
class Track:
    number: int
    first: Probe
    best: Probe
    """The detection with the highest quality."""
    last: Probe
    start: float
    end: float
    total: np.ndarray | float = 0.0
    """The sum of its detections' scores, weighted by quality."""
    weight: float = 0.0

    @property
    def scores(self) -> np.ndarray:
        """The mean score. It varies less than one frame's, so long tracks add no false matches."""
        return np.asarray(self.total) / self.weight

    @property
    def effective_count(self) -> float:
        """The total weight, in units of the best detection's weight."""
        return self.weight / _get_weight(self.best)

    def extend(self, probe: Probe, seconds: float, scores: np.ndarray) -> None:
        weight = _get_weight(probe)
        self.best = max(self.best, probe, key=lambda candidate: candidate.quality)
        self.last, self.end = probe, seconds
        self.total, self.weight = self.total + weight * scores, self.weight + weight


def _get_weight(probe: Probe) -> float:
    return probe.quality**2 + 1e-3


@dataclass
class Tracker:
    encoder: Encoder
    scorer: Scorer | None = None
    """Without one, tracks have no scores."""
    max_age: float = MAX_AGE
    numbers: Iterator[int] = field(default_factory=lambda: count(1))
    live: list[Track] = field(default_factory=list)

    def update(self, seconds: float, probes: Sequence[Probe]) -> list[Track]:
        """Take in the faces of one frame. Returns the tracks that had ended before it."""
        ended = [track for track in self.live if seconds - track.end > self.max_age]
        self.live = [track for track in self.live if seconds - track.end <= self.max_age]
        links = _link_tracks(probes, self.live, self.encoder)
        for index, probe in enumerate(probes):
            if index not in links:
                links[index] = Track(next(self.numbers), probe, probe, probe, seconds, seconds)
                self.live.append(links[index])
            scores = self.scorer.score_clients([probe])[0] if self.scorer else np.zeros(0)
            links[index].extend(probe, seconds, scores)
        return ended

    def iter_tracks(self, frames: Iterable[tuple[float, Sequence[Probe]]]) -> Iterator[Track]:
        """Yield each track once it has ended."""
        for seconds, probes in frames:
            yield from self.update(seconds, probes)
        yield from self.live


def _link_tracks(probes: Sequence[Probe], live: list[Track], encoder: Encoder) -> dict[int, Track]:
    """Link each face to a nearby track that it matches, so that a cut starts a new track."""
    if not live or not probes:
        return {}
    # Each track's last face is one client.
    clients = InMemoryPhotos.from_probes([track.last for track in live])
    margins = encoder.create_scorer(clients, adapt=False).score_clients(probes)
    margins -= Calibration.from_statistics(encoder.statistics).claims.get_threshold(
        _FALSE_LINK_RATE
    )
    for row, face in enumerate(probe.face for probe in probes):
        distances = [dist(face.box[:2], track.last.face.box[:2]) for track in live]
        margins[row, np.greater(distances, _MAX_DISPLACEMENT * face.width)] = -1
    return {row: live[column] for row, column in assign_rows(margins).items()}
