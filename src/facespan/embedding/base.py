"""The interface of an embedding network."""

from typing import NamedTuple, Protocol

import numpy as np

from facespan._core.face import Aligner
from facespan.models.store import Model


class NetworkOutput(NamedTuple):
    embedding: np.ndarray
    """The network's unmodified output."""
    activations: np.ndarray
    """The mean of each channel of an early layer. These describe the photo more than the person."""


class Network(Aligner, Protocol):
    """An embedding network. It is constructed from a `Model`, and must be picklable."""

    @property
    def model(self) -> Model: ...

    def run(self, chip: np.ndarray) -> NetworkOutput: ...
