"""Client-specific kernel discriminant analysis, CSKDA (Yuan, Wu, Wang, Yang and Kittler)."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from facespan._core.arrays import build_averaging_matrix
from facespan._core.errors import InputError
from facespan._core.masks import check_unmasked
from facespan._core.threads import limit_blas_threads
from facespan._core.validation import check_choice, check_integer, check_number
from facespan.matching.base import Matcher
from facespan.matching.distances import References, map_batches

RULES = ("signed", "client", "impostor")
_WIDTH_SAMPLE = 256


class ClientSpecificDiscriminant(Matcher):
    """One direction per client, along which the client stands apart from everyone else.

    Parameters
    ----------
    kernel : "rbf", "linear" (CSLDA), "poly", or a function of two arrays of rows
    rule : "signed", "client" or "impostor"
        With s the probe's place along the direction, a the client's mean and b the impostors':
        "client" scores −|s − a|, "impostor" scores |s − b|, and "signed" scores s − (a + b) / 2.
    gamma : float, optional
        In exp(−γ‖x − y‖²) and (γ⟨x, y⟩ + coef0)^degree. By default it comes from the data, so
        that their scale does not matter: 1.5 / the median squared distance for "rbf", and
        1 / the mean squared norm for "poly".
    equalize : bool
        Scale the directions so that every client's mean lies at 1. False is the paper as printed,
        where one threshold cannot serve clients with different numbers of photos.
    """

    def __init__(
        self,
        kernel: str | Callable[[np.ndarray, np.ndarray], np.ndarray] = "rbf",
        *,
        rule: str = "signed",
        gamma: float | None = None,
        degree: int = 2,
        coef0: float = 1.0,
        equalize: bool = True,
    ) -> None:
        self.kernel = kernel
        self.rule = rule
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.equalize = equalize

    def fit(self, X: Any, y: Any) -> Self:
        """Learn each client's direction from rows of features and their labels.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            The labels.
        """
        X, y = validate_data(self, check_unmasked(X), y, dtype=[np.float64, np.float32])
        check_choice("rule", self.rule, RULES)
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, ("rbf", "linear", "poly"))
        order, counts = self._group(y)
        if len(counts) < 2:
            raise InputError("A discriminant between clients needs two or more, got 1 class.")
        X, client = X[order], np.repeat(np.arange(len(counts)), counts)
        self.references_ = References.from_rows(X)
        self._averaging = build_averaging_matrix(client)
        self._gamma = self._choose_gamma()

        with limit_blas_threads():
            to_means = map_batches(self._compute_mean_kernels, X)
            shares = counts / len(X)
            # Row i takes the kernels with the client means to column i of the paper's P (eq. 6).
            between = np.sqrt(shares)[:, None] * (np.eye(len(counts)) - shares)
            values, vectors = np.linalg.eigh(between @ (self._averaging @ to_means) @ between.T)
            kept = values > 16 * np.finfo(X.dtype).eps * max(values[-1], 1e-200)
            projection = between.T @ vectors[:, kept] / np.sqrt(values[kept])
            self._center = to_means.mean(axis=0)
            points = (to_means - self._center) @ projection
            means = self._averaging @ points
            directions = np.linalg.solve(points.T @ points / len(X), means.T)

        self.client_positions_ = np.vecdot(means, directions.T)
        if self.equalize:
            # A client whose mean is everyone's has no direction, and scores the same for all.
            directions /= np.where(self.client_positions_ > 1e-12, self.client_positions_, np.inf)
            self.client_positions_ = np.ones(len(counts))
        self.impostor_positions_ = -counts / (len(X) - counts) * self.client_positions_
        self._weights = projection @ directions
        return self

    def score_clients(self, X: Any) -> np.ndarray:
        """A (probes × clients) array, its columns in the order of `classes_`.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        X = validate_data(self, check_unmasked(X), dtype=[np.float64, np.float32], reset=False)
        positions = map_batches(
            lambda x: (self._compute_mean_kernels(x) - self._center) @ self._weights, X
        )
        if check_choice("rule", self.rule, RULES) == "client":
            return -np.abs(positions - self.client_positions_)
        if self.rule == "impostor":
            return np.abs(positions - self.impostor_positions_)
        return positions - (self.client_positions_ + self.impostor_positions_) / 2

    def _choose_gamma(self) -> float:
        """Return gamma in the units of `references_`."""
        references = self.references_
        if self.gamma is not None:
            return check_number("gamma", self.gamma) * references.scale**2
        if self.kernel == "poly":
            return 1 / (float(references.squares.mean() + references.mean @ references.mean) or 1.0)
        sample = references.rows[:: -(-len(references.rows) // _WIDTH_SAMPLE)]
        pairs = References.from_rows(sample)
        distances = pairs.compute_squared_distances(pairs.rows)[np.triu_indices(len(sample), 1)]
        return 1.5 / (float(np.median(distances) or distances.max()) * pairs.scale**2 or 1.0)

    def _compute_mean_kernels(self, probes: np.ndarray) -> np.ndarray:
        """(probes × clients): the mean kernel with each client's photos, which is all it takes."""
        references = self.references_
        centered = references.center_rows(probes)
        if callable(self.kernel):
            kernel = np.asarray(
                self.kernel((references.rows + references.mean) * references.scale, probes)
            )
        elif self.kernel == "linear":
            kernel = references.rows @ centered.T
        elif self.kernel == "poly":
            products = (references.rows + references.mean).astype(np.float64) @ (
                centered + references.mean
            ).T
            kernel = (self._gamma * products + self.coef0) ** check_integer("degree", self.degree)
        else:
            kernel = references.compute_squared_distances(centered)
            kernel *= -self._gamma
            np.exp(kernel, out=kernel)
        return (self._averaging @ kernel).T
