"""1D NMF of flattened images: the method that Gao and Pan set out to improve."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from facespan._core.arrays import Array, get_namespace, to_floats
from facespan._core.validation import check_integer, validate_images
from facespan.decomposition.base import ImageTransformer, project_flat
from facespan.decomposition.nmf import NMF
from facespan.decomposition.solvers.initialization import orthonormalize_columns
from facespan.decomposition.solvers.lines import normalize_rows


class FlatNMF(ImageTransformer):
    """V ≈ BC with one image in each column of V. The features of an image v are Bᵀv.

    `basis_` is B, (pixels × components), with unit columns; with `orthogonalize`, it is orth(B).
    `n_components` is cut to the number of images or pixels. The rest is as for `NMF`.

    Parameters
    ----------
    n_components : int, default 40
        The number of features.
    orthogonalize : bool, default True
    image_shape : (height, width), optional
        Needed only for flat rows.
    solver : "hals" or "mu", default "hals"
    init : str, optional
    tol : float, default 0.0001
    max_iter : int, default 200
    random_state : int, RandomState or None, optional
        None gives the same result in every run.
    """

    _non_negative = True

    def __init__(
        self,
        n_components: int = 40,
        *,
        orthogonalize: bool = True,
        image_shape: tuple[int, int] | None = None,
        solver: str = "hals",
        init: str | None = None,
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.orthogonalize = orthogonalize
        self.image_shape = image_shape
        self.solver = solver
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the basis from a stack of images.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        y : None
            Ignored.
        """
        images = to_floats(validate_images(self, X, reset=True)[:, ...])
        rows = get_namespace(images).reshape(images, (images.shape[0], -1))
        self._n_features_out = min(check_integer("n_components", self.n_components), *rows.shape)
        nmf = NMF(
            self._n_features_out,
            solver=self.solver,
            init=self.init,
            tol=self.tol,
            max_iter=self.max_iter,
            random_state=self.random_state,
        ).fit(rows)
        basis = normalize_rows(nmf.components_).T
        self.basis_ = orthonormalize_columns(basis) if self.orthogonalize else basis
        self.n_iter_ = nmf.n_iter_
        return self

    def inverse_transform(self, X: np.ndarray) -> np.ndarray:
        """The (n × height × width) images that come closest to having these features.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        return (X @ np.linalg.pinv(self.basis_)).reshape(-1, *self.image_shape_)

    def _get_projection(self) -> partial[Array]:
        return partial(project_flat, basis=self.basis_)
