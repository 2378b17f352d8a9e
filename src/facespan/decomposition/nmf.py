"""NMF of any non-negative matrix, under scikit-learn's names."""

import warnings
from math import isfinite
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from facespan._core.arrays import Array, check_values, convert_like, is_foreign, to_floats
from facespan._core.device_sparse import DeviceCsr, is_device_sparse
from facespan._core.masks import check_unmasked
from facespan._core.validation import check_choice, check_integer, check_number, derive_seed
from facespan.decomposition.masks import apply_mask, split_masked_array
from facespan.decomposition.solvers import matrix, precision
from facespan.decomposition.solvers.problem import Factors, SolverOptions
from facespan.decomposition.solvers.updates import SOLVERS, Penalty

_BETAS = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """X ≈ WH with W, H ≥ 0: a replacement for `sklearn.decomposition.NMF`.

    X may be dense or sparse. The parameters, the objective and the fitted attributes are
    scikit-learn's; those below say what differs.

    Parameters
    ----------
    init : str or None
        None takes a start of facespan's own, which does not depend on the units of X. The others
        are scikit-learn's.
    solver : {"auto", "hals", "cd", "mu"}
        "hals" and "cd" are accelerated coordinate descent, for least squares. "mu" is
        multiplicative, and keeps the zeros of its start. "auto" takes the first where it can.
    beta_loss : str or float
        "frobenius" (2), "kullback-leibler" (1), "itakura-saito" (0), or any other β.
    tol : float
        Stop when 25 more steps, at the pace of the last few, would cut the squared error by less
        than this share of X's sum of squares.
    random_state : int, RandomState or None
        None gives the same result in every run.
    shuffle : bool
        Accepted and unused: components are always visited in order.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        H.
    reconstruction_err_ : float
        The square root of twice the loss; for least squares, the norm of X − WH. With a mask, the
        loss is weighted.
    n_iter_ : int
        The steps taken.
    """

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        solver: str = "auto",
        beta_loss: str | float = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.shuffle = shuffle

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None, *, mask: Any = None) -> Self:
        """Learn the components. The parameters are those of `fit_transform`."""
        self.fit_transform(X, W=W, H=H, mask=mask)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, W: Any = None, H: Any = None, *, mask: Any = None
    ) -> Array:
        """Fit, and return W.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            It may be a NumPy masked array.
        y : ignored
        W, H : arrays, optional
            With `init="custom"`, the start.
        mask : array or sparse matrix of the shape of X, optional
            True where an entry is observed, or its weight in the loss. If it is sparse, only its
            stored entries are observed. Hidden entries may hold anything, such as NaN.
        """
        X, mask = split_masked_array(X, mask)
        X = self._validate_input(X, reset=True)
        data = X if mask is None else apply_mask(X, mask)
        if self.n_components == "auto" and self.init == "custom" and np.ndim(H):
            rank = np.shape(H)[0]
        elif self.n_components in ("auto", None):
            rank = X.shape[1]
        else:
            rank = check_integer("n_components", self.n_components)
        options, start = self._build_options(X), self._get_start(X, rank, W, H)
        factors, error = precision.fit(data, rank, options, start, derive_seed(self.random_state))
        self.components_, self.n_iter_ = factors.right, factors.steps
        self.reconstruction_err_ = error
        self.n_components_ = self._n_features_out = rank
        if self.verbose:
            print(f"NMF took {self.n_iter_} steps to an error of {error:.6g}.")
        if self.tol and not factors.converged:
            # scikit-learn's words, since programs filter its warning by them.
            warnings.warn(
                f"Maximum number of iterations {self.max_iter} reached. "
                "Increase it to improve convergence.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return factors.left.T

    def transform(self, X: Any, *, mask: Any = None) -> Array:
        """The best non-negative W for the fitted components. `mask` is as for `fit_transform`.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
        mask : array or sparse matrix of the shape of X, optional
        """
        check_is_fitted(self)
        X, mask = split_masked_array(X, mask)
        X = self._validate_input(X, reset=False)
        data = X if mask is None else apply_mask(X, mask)
        return precision.solve(data, self.components_, self._build_options(X)).T

    def inverse_transform(self, X: Array) -> Array:
        """The product WH, for the given W.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)
            W.
        """
        check_is_fitted(self)
        return X @ self.components_

    def _validate_input(self, X: Any, reset: bool) -> Array:
        if is_device_sparse(X):
            X = DeviceCsr.from_native(X)
            X = (
                X if get_beta(self.beta_loss) in (1, 2) else X.toarray()
            )  # Other losses need every entry.
        elif not is_foreign(X):
            X = validate_data(
                self,
                X,
                reset=reset,
                accept_sparse="csr",
                dtype=[np.float64, np.float32],
                ensure_all_finite=False,
            )
            if sparse.issparse(X) and not X.has_canonical_format:
                X = X.copy()
                X.sum_duplicates()
            return X
        if X.ndim != 2 or not (reset or X.shape[1] == self.n_features_in_):
            columns = "features" if reset else self.n_features_in_
            raise ValueError(f"Expected shape (samples, {columns}), got {tuple(X.shape)}.")
        self.n_features_in_: int = X.shape[1]
        return to_floats(X)

    def _get_start(self, X: Array, rank: int, W: Any, H: Any) -> str | Factors | None:
        init = check_choice("init", self.init, matrix.STARTS)
        if init == "custom":
            left = _check_factor("W", W, (X.shape[0], rank), X)
            return Factors(left.T, _check_factor("H", H, (rank, X.shape[1]), X))
        if W is not None or H is not None:
            message = "When init!='custom', provided W or H are ignored: pass init='custom'."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        if init not in (None, "random") and rank > min(X.shape):
            raise ValueError(
                f"init = {init!r} can only be used when n_components <= "
                f"min(n_samples, n_features), which is {min(X.shape)}; got {rank}."
            )
        if init == "nndsvd" and (self.solver == "mu" or get_beta(self.beta_loss) != 2):
            message = (
                "The multiplicative update ('mu') solver cannot update zeros present in the "
                "initialization, and 'nndsvd' has many: 'nndsvda' or None will fit better."
            )
            warnings.warn(message, UserWarning, stacklevel=3)
        return init

    def _build_options(self, X: Array) -> SolverOptions:
        beta, solver = (
            get_beta(self.beta_loss),
            check_choice("solver", self.solver, ("auto", *SOLVERS)),
        )
        if solver == "auto":
            solver = "hals" if beta == 2 else "mu"
        if solver != "mu" and beta != 2:
            raise ValueError(
                f"Invalid beta_loss parameter: solver {solver!r} does not handle "
                f"beta_loss = {self.beta_loss!r}. Use solver='mu' or 'auto'."
            )
        ratio = check_number("l1_ratio", self.l1_ratio, maximum=1)
        alpha_W = check_number("alpha_W", self.alpha_W)
        alpha_H = alpha_W if self.alpha_H == "same" else check_number("alpha_H", self.alpha_H)
        on_H, on_W = X.shape[0] * alpha_H, X.shape[1] * alpha_W
        return SolverOptions(
            solver,
            check_number("tol", self.tol),
            check_integer("max_iter", self.max_iter),
            left_penalty=Penalty(on_W * ratio, on_W * (1 - ratio)),
            right_penalty=Penalty(on_H * ratio, on_H * (1 - ratio)),
            beta=beta,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def get_beta(beta_loss: object) -> float:
    if isinstance(beta_loss, Real) and isfinite(beta_loss):
        return float(beta_loss)
    return _BETAS[check_choice("beta_loss", beta_loss, _BETAS)]


def _check_factor(name: str, factor: Any, shape: tuple[int, int], X: Array) -> Array:
    if tuple(np.shape(factor)) != shape:
        got = None if factor is None else tuple(np.shape(factor))
        raise ValueError(f'init="custom" expects {name} of shape {shape}, got {got}.')
    factor = convert_like(check_unmasked(factor), X)
    if not check_values(factor, non_negative=True):
        raise ValueError(f'init="custom" expects a {name} that is not all zeros.')
    return factor
