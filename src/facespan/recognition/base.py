"""The interfaces of the built-in recognizer and the pretrained models."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from facespan._core.face import Face
from facespan._core.probes import Photos, Probe, ScoreStatistics


class Scorer(Protocol):
    """A higher score means more alike."""

    def score_clients(self, probes: Sequence[Probe]) -> np.ndarray:
        """(probes × clients)"""

    def score_claim(self, probe: Probe, client: int) -> float:
        """One client's score, with as little work on the others as the method allows."""


class GalleryScorer(Scorer, Protocol):
    """Its scores are in standard deviations of impostors' scores."""

    def score_claim(self, probe: Probe, client: int, without: int | None = None) -> float:
        """`without` is the index of a photo of the client's to leave out."""

    def load_probes(self, photos: np.ndarray) -> Iterator[Probe]:
        """Enrolled photos as probes."""

    def load_vectors(self) -> np.ndarray:
        """A row for each photo. Their dot products are a fast, rough similarity."""

    def prepare(self) -> None:
        """Compute now all that scoring would otherwise cache later."""


class Encoder(Protocol):
    @property
    def name(self) -> str:
        """A gallery caches records under it."""

    @property
    def digest(self) -> str:
        """Records can be compared only if this was the same when they were made."""

    @property
    def record_type(self) -> np.dtype: ...

    @property
    def statistics(self) -> ScoreStatistics: ...

    def encode(self, faces: Sequence[Face], as_probes: bool = True) -> list[Probe]:
        """Without `as_probes`, the results may only be good for enrollment."""

    def create_scorer(self, photos: Photos, adapt: bool = True) -> GalleryScorer:
        """Without `adapt`, a client's score does not depend on who else is enrolled."""

    def score_pair(self, first: Probe, second: Probe) -> float:
        """The order does not matter."""
