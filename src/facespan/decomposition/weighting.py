"""A weighting of features that slows the fall in accuracy as their number grows."""

from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from facespan._core.arrays import build_averaging_matrix, check_values, get_safe_scale
from facespan._core.masks import check_unmasked
from facespan._core.validation import check_number


class _Supervised(TransformerMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class WithinPersonWhitening(OneToOneFeatureMixin, _Supervised):
    """Weigh down the directions in which photos of one person differ.

    Features are multiplied by (I + S / λ)^(−½), where S is the within-person scatter and λ is
    `shrinkage` times its mean non-zero eigenvalue. With one photo a person, nothing changes.

    `between` keeps that share of each person's offset from the mean in S: at 1, S is the total
    scatter.
    """

    def __init__(self, shrinkage: float = 1.0, *, between: float = 0.0) -> None:
        self.shrinkage = shrinkage
        self.between = between

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, check_unmasked(X), y, dtype=[np.float64, np.float32])
        shrinkage = check_number("shrinkage", self.shrinkage)
        person = np.unique(y, return_inverse=True)[1]
        rows = X.astype(np.float64) / get_safe_scale(check_values(X))
        rows -= rows.mean(axis=0)
        means = build_averaging_matrix(person) @ rows
        rows -= ((1 - check_number("between", self.between, maximum=1)) * means)[person]

        values, directions = _find_principal_axes(rows)
        self.directions_ = directions.astype(X.dtype)
        floor = shrinkage * values.sum() / max(len(values), 1)
        self.weights_ = np.sqrt(floor / (floor + values)).astype(X.dtype)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, check_unmasked(X), dtype=[np.float64, np.float32], reset=False)
        removed = (X @ self.directions_ * (1 - self.weights_)) @ self.directions_.T
        return X - removed.astype(X.dtype, copy=False)


class FeatureWeighting(ClassNamePrefixFeaturesOutMixin, _Supervised):
    """Weights for the features of (2D)²NMF, or any others, learned from labelled photos.

    First `WithinPersonWhitening`. That alone leaves the many faint directions, which are mostly
    noise, to add up as the dimension grows. So each principal axis of the result is then weighted
    by √(v / (v + v̄)), with v its variance and v̄ the mean of those.

    Parameters
    ----------
    shrinkage : float, default 0.3
        The multiple of its mean non-zero eigenvalue that regularises the within-person scatter.
    """

    def __init__(self, shrinkage: float = 0.3) -> None:
        self.shrinkage = shrinkage

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the weights from rows of features and their labels.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            The labels.
        """
        X, y = validate_data(self, check_unmasked(X), y, dtype=[np.float64, np.float32])
        whitening = WithinPersonWhitening(self.shrinkage).set_output(transform="default").fit(X, y)
        rows = whitening.transform(X).astype(np.float64) / get_safe_scale(check_values(X))
        values, axes = _find_principal_axes(rows - rows.mean(axis=0))
        weighted = (
            axes * np.sqrt(values / (values + values.mean()))
            if len(values)
            else np.eye(X.shape[1], 1)
        )
        # The whitening is symmetric, so both steps fold into one matrix.
        self.components_ = whitening.transform(weighted.T).astype(X.dtype)
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The weighted features.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        X = validate_data(self, check_unmasked(X), dtype=[np.float64, np.float32], reset=False)
        return X @ self.components_.T.astype(X.dtype, copy=False)


def _find_principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The non-zero eigenvalues of rowsᵀ · rows and their vectors, by way of the smaller side."""
    is_wide = len(rows) < rows.shape[1]
    values, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    kept = values > 1e-9 * values[-1]
    values, vectors = values[kept], vectors[:, kept]
    return values, rows.T @ vectors / np.sqrt(values) if is_wide else vectors
