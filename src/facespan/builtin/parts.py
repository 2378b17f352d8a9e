"""The parts that faces are compared by, and their raw measurements."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

Shifts = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Part:
    """One way to compare two faces: block by block, by cosine."""

    name: str
    shifts: Shifts = ((0, 0),)
    """Each block of a probe may move by any of these, (down, right), to find its match. The
    smallest come first."""
    shift_cost: float = 0.0
    """What a match loses for each squared unit of shift."""

    @cached_property
    def costs(self) -> np.ndarray:
        return (self.shift_cost * np.square(self.shifts).sum(axis=1)).astype(np.float32)


class Measurements(NamedTuple):
    """The raw measurements of a batch of faces, before the prior is applied."""

    views: dict[str, np.ndarray]
    """By part: (faces × mirror images × blocks × shifts × values)."""
    statistics: dict[str, np.ndarray]
    """Each is (faces × regions × values). Their novelty indicates degradation."""
    cues: dict[str, np.ndarray]
    """Each is (faces × regions). They indicate degradation directly."""
