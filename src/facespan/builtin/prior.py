"""The built-in recognizer's pretrained statistics. training/derive_prior.py fits them.

A prior holds only statistics of many people: means and axes.
"""

import hashlib
import io
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import numpy as np

from facespan._core.probes import to_unit_length
from facespan.builtin.condition import Gaussian, Perceptron

_MIN_SQUARED_NORM = 1e-5


@dataclass(frozen=True)
class Space:
    """Where one part's blocks are compared.

    A client's direction is Φ⁻¹μ, as in Yuan and Wu. Here Φ⁻¹ is split in two halves, one applied
    to the probe and one to the client, so that a match is a cosine and is bounded in every block.
    """

    origin: np.ndarray
    """(blocks × values)"""
    projection: np.ndarray
    """(blocks × values × dimensions): one half of Φ⁻¹."""
    strangers: np.ndarray
    """The mean and the deviation of impostor matches, and their mean without shifts."""
    least_shared: np.ndarray
    """What two clean photos may have in common with no sign of it in either, as when both are
    posed in one studio."""

    def project_views(self, views: np.ndarray) -> np.ndarray:
        """Project (faces × mirror images × blocks × shifts × values). An empty block stays zero."""
        by_block = views.swapaxes(1, 2)
        rows = by_block.reshape(*by_block.shape[:2], -1, views.shape[-1]) @ self.projection
        is_empty = np.vecdot(rows, rows) < _MIN_SQUARED_NORM
        rows -= self._projected_origin
        rows[is_empty] = 0
        return to_unit_length(rows.reshape(*by_block.shape[:-1], -1).swapaxes(1, 2))

    @cached_property
    def _projected_origin(self) -> np.ndarray:
        return self.origin[:, None] @ self.projection


@dataclass(frozen=True)
class Prior:
    spaces: dict[str, Space]
    """By part."""
    clean: dict[str, Gaussian]
    """By statistic."""
    shared: dict[str, Perceptron]
    """By part: the offset of impostor scores between photos that are degraded alike."""
    quality: dict[str, Perceptron]
    """By part: the match between a photo and its clean original."""
    digest: str = ""


_TYPES = {"spaces": Space, "clean": Gaussian, "shared": Perceptron, "quality": Perceptron}


@cache
def load_prior() -> Prior:
    """Read the .npz file, whose keys are "field of Prior/key/field of its value"."""
    content = files(__package__).joinpath("priors", "edges.npz").read_bytes()
    tree: dict[str, Any] = {kind: defaultdict(dict) for kind in _TYPES}
    for path, array in np.load(io.BytesIO(content)).items():
        kind, key, field = path.split("/")
        tree[kind][key][field] = array.astype(np.float32)
    fields: dict[str, Any] = {
        kind: {key: make(**arrays) for key, arrays in tree[kind].items()}
        for kind, make in _TYPES.items()
    }
    return Prior(**fields, digest=hashlib.sha256(content).hexdigest())
