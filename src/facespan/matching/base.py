"""The base class of the matchers."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets


class Matcher(ClassifierMixin, BaseEstimator):
    """A classifier built on `score_clients`, in which higher always means more alike."""

    classes_: np.ndarray

    def score_clients(self, X: Any) -> np.ndarray:
        """A (probes × clients) array, its columns in the order of `classes_`."""
        raise NotImplementedError

    def decision_function(self, X: Any) -> np.ndarray:
        """`score_clients`; but for two clients one column, positive for the second.

        Parameters
        ----------
        X : array
            Probes, with the shape that `fit` takes.
        """
        scores = self.score_clients(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The most similar client. To turn strangers away, use a `Gallery`.

        Parameters
        ----------
        X : array
            Probes, with the shape that `fit` takes.
        """
        best = self.score_clients(X).argmax(axis=1)
        return self.classes_[best]

    def _group(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Learn `classes_`. Returns the order that groups photos by client, and their counts."""
        # One photo a person is normal here. Thrice over, it does not draw a warning that the
        # labels may be measurements.
        check_classification_targets(np.tile(y, 3))
        self.classes_, client, counts = np.unique(y, return_inverse=True, return_counts=True)
        return np.argsort(client, kind="stable"), counts
