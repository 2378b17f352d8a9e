"""Predicting a photo's score offset and quality from the photo alone.

A model of blur or of masks does not generalize to other degradations, but the distance from clean
photos does. So the regression takes only the distances of each statistic from its distribution on
clean photos, and never the statistics themselves.
"""

from dataclasses import dataclass

import numpy as np

from facespan.builtin.parts import Measurements

_QUANTILES = np.array([0, 0.15, 0.5, 0.85, 1])
"""Regions are summed up by these quantiles, so that it does not matter which of them is covered."""


@dataclass(frozen=True)
class Gaussian:
    """The spread of one statistic over clean photos, for each region."""

    mean: np.ndarray
    """(regions × values)"""
    axes: np.ndarray
    """(regions × values × rank): the leading principal axes, the widest first."""
    variances: np.ndarray
    """(regions × rank)"""

    def measure_novelty(self, values: np.ndarray) -> list[np.ndarray]:
        """Logs of squared distances, each (faces × regions): Mahalanobis's along the wide axes and
        along the narrow ones, and Euclid's from all of them if they leave any room."""
        offsets = values - self.mean
        squares = np.square(offsets[:, :, None] @ self.axes)[:, :, 0]
        distances = [half.mean(axis=2) for half in np.array_split(squares / self.variances, 2, 2)]
        if self.axes.shape[2] < self.axes.shape[1]:
            distances.append(np.maximum(np.vecdot(offsets, offsets) - squares.sum(axis=2), 0))
        return [np.log(distance + 1e-3) for distance in distances]


@dataclass(frozen=True)
class Perceptron:
    """A perceptron with one hidden layer of rectified units."""

    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        hidden = np.maximum(features[:, None] @ self.hidden_weights + self.hidden_biases, 0)
        return np.vecdot(hidden[:, 0], self.weights) + self.bias


def extract_condition_features(
    measurements: Measurements, clean: dict[str, Gaussian]
) -> np.ndarray:
    """(faces × features)"""
    novelties = (
        distance
        for name in sorted(clean)
        for distance in clean[name].measure_novelty(measurements.statistics[name])
    )
    columns = []
    for regions in (*novelties, *measurements.cues.values()):
        ranks = np.unique(np.rint(_QUANTILES * (regions.shape[1] - 1)).astype(int))
        columns.append(np.sort(regions, axis=1)[:, ranks])
    return np.ascontiguousarray(np.concatenate(columns, axis=1))
