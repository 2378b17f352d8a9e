"""Nearest-neighbour matching."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from facespan._core.grouping import get_group_starts
from facespan._core.masks import check_unmasked
from facespan.matching.base import Matcher
from facespan.matching.distances import References, map_batches


class NearestNeighbour(Matcher):
    """A client's score is minus the Euclidean distance to the nearest of their photos."""

    def fit(self, X: Any, y: Any) -> Self:
        """Keep these rows of features, by their labels.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            The labels.
        """
        X, y = validate_data(self, check_unmasked(X), y, dtype=[np.float64, np.float32])
        order, self.counts_ = self._group(y)
        self.references_ = References.from_rows(X[order])
        return self

    def score_clients(self, X: Any) -> np.ndarray:
        """A (probes × clients) array, its columns in the order of `classes_`.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        X = validate_data(self, check_unmasked(X), dtype=[np.float64, np.float32], reset=False)
        return map_batches(self._score, X)

    def _score(self, probes: np.ndarray) -> np.ndarray:
        references = self.references_
        distances = references.compute_squared_distances(references.center_rows(probes))
        nearest = np.minimum.reduceat(distances, get_group_starts(self.counts_), axis=0)
        return -np.sqrt(nearest.T) * references.scale
