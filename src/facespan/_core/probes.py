"""Encoded faces, and the enrolled photos that they are scored against."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import numpy as np

from facespan._core.face import CROP_SHAPE, Face


@dataclass(frozen=True)
class Probe:
    """A face with its features."""

    face: Face
    record: np.ndarray
    """All that is stored of the features: one row of a structured array."""
    quality: float
    """From 0 to 1: how well the face would match a clean photo of itself."""
    views: dict[str, np.ndarray] = field(default_factory=dict)
    """The built-in recognizer's features, by part: (mirror images × blocks × shifts ×
    dimensions)."""


class ScoreStatistics(NamedTuple):
    """The distribution of an encoder's scores, as measured in training."""

    cohort_sizes: list[int]
    impostor_tails: list[list[float]]
    """For a gallery of each of those sizes, the scores that impostors reach at a range of rates."""
    lowest_genuine: float
    """Below this, a photo hardly ever scores against its own person's other photos."""


class Photos(Protocol):
    """The enrolled photos, indexed client by client."""

    @property
    def counts(self) -> np.ndarray:
        """The number of photos of each client."""

    def read_faces(self, photos: np.ndarray) -> Iterator[Face]: ...

    def read_records(self, photos: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class InMemoryPhotos:
    counts: np.ndarray
    all_records: np.ndarray
    crops: np.ndarray | None = None

    @classmethod
    def from_probes(cls, probes: Sequence[Probe]) -> Self:
        """Make each probe one client."""
        return cls(np.ones(len(probes), int), stack_records(probes))

    def read_records(self, photos: np.ndarray) -> np.ndarray:
        return self.all_records[photos]

    def read_faces(self, photos: np.ndarray) -> Iterator[Face]:
        if self.crops is None:
            raise TypeError("Only the features were kept, and no crops.")
        return (Face((0, 0, *CROP_SHAPE[::-1]), crop) for crop in self.crops[photos])


def stack_records(probes: Sequence[Probe]) -> np.ndarray:
    # NumPy's `concatenate` is slow for structured arrays.
    content = b"".join(probe.record.tobytes() for probe in probes)
    return np.frombuffer(content, probes[0].record.dtype)


def to_unit_length(values: np.ndarray) -> np.ndarray:
    """Normalize in place along the last axis. A near-zero vector stays near zero."""
    values *= 1 / np.sqrt(np.vecdot(values, values) + 1e-6)[..., None]
    return values
