"""Client-specific discriminants among the enrolled people."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from facespan.builtin.templates import Templates

_RIDGE = 0.7
"""Added to the kernel's eigenvalues, as a fraction of their mean."""
_HUBNESS_WEIGHT = 0.65
"""Subtracting all of the hubness would favor a client whose pose the others lack."""


@dataclass(frozen=True)
class Discriminant:
    """Yuan and Wu's client-specific discriminant for one part, with its match as the kernel."""

    directions: np.ndarray
    """(templates × clients): each client's Φ⁻¹μ of unit length, as a sum of templates."""
    hubness: np.ndarray
    """How well each template matches the other people enrolled."""

    @classmethod
    def fit(cls, templates: Templates, scores: np.ndarray, clients: np.ndarray) -> Self:
        """`scores` are the templates' for some enrolled photos, and `clients` whose those are."""
        owners = np.repeat(np.arange(len(templates.counts)), templates.counts)
        is_other = clients[:, None] != owners
        hubness = (scores * is_other).sum(axis=0) / is_other.sum(axis=0).clip(1)
        rows = templates.vectors.swapaxes(0, 1).reshape(len(owners), -1)
        rows = rows - rows.mean(axis=0)
        kernel = (rows @ rows.T).astype(float) / len(templates.vectors)
        members = owners[:, None] == np.arange(len(templates.counts))
        ridge = (_RIDGE * kernel.diagonal().mean() + 1e-6) * np.eye(len(kernel))
        directions = np.linalg.solve(kernel + ridge, members - members.mean(axis=0))
        lengths = np.sqrt(np.abs((directions * (kernel @ directions)).sum(axis=0)) + 1e-6)
        return cls(directions / lengths, _HUBNESS_WEIGHT * hubness)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Map (probes × templates) to (probes × clients), in standard deviations."""
        return ((scores - self.hubness)[:, None] @ self.directions)[:, 0]
