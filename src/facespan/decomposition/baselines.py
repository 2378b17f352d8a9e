"""The methods that the papers start from, out of scikit-learn's parts."""

from functools import partial
from math import prod
from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils import Tags

from facespan._core.arrays import check_values, to_floats
from facespan._core.errors import InputError
from facespan._core.validation import check_integer, validate_images
from facespan.decomposition.base import ImageTransformer, project_flat


class Pixels(ImageTransformer):
    """The pixels themselves, as flat rows of floats.

    Parameters
    ----------
    image_shape : (height, width), optional
        Needed only for flat rows.
    """

    def __init__(self, *, image_shape: tuple[int, int] | None = None) -> None:
        self.image_shape = image_shape

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the images' shape.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        y : None
            Ignored.
        """
        images = validate_images(self, X, reset=True)
        check_values(images[:])
        self._n_features_out = prod(images.shape[1:])
        return self

    def _get_projection(self) -> partial[np.ndarray]:
        return partial(np.array)


class Eigenfaces(ImageTransformer):
    """Turk and Pentland's principal components; at most one fewer than there are images.

    Parameters
    ----------
    n_components : int, default 80
        The number of principal components.
    image_shape : (height, width), optional
        Needed only for flat rows.
    """

    def __init__(
        self, n_components: int = 80, *, image_shape: tuple[int, int] | None = None
    ) -> None:
        self.n_components = n_components
        self.image_shape = image_shape

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the projection from a stack of images.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        y : array of shape (n_images,), optional
            The labels, which only `Fisherfaces` needs.
        """
        images = to_floats(validate_images(self, X, reset=True)[:])
        self.basis_ = self._fit_basis(images.reshape(len(images), -1), y)
        self._n_features_out = self.basis_.shape[1]
        return self

    def _fit_basis(self, rows: np.ndarray, y: Any) -> np.ndarray:
        return self._fit_principal_axes(rows, len(rows) - 1)

    def _fit_principal_axes(self, rows: np.ndarray, max_rank: int) -> np.ndarray:
        if len(rows) < 2:
            raise InputError("Principal components need two images or more, got 1 sample.")
        rank = min(check_integer("n_components", self.n_components), max_rank, rows.shape[1])
        with np.errstate(invalid="ignore"):  # Identical images have zero variance.
            return PCA(rank, random_state=0).fit(rows).components_.T

    def _get_projection(self) -> partial[np.ndarray]:
        return partial(project_flat, basis=self.basis_)


class Fisherfaces(Eigenfaces):
    """Belhumeur, Hespanha and Kriegman's: `n_components` principal components, at most images
    minus people, and then a linear discriminant.

    Parameters
    ----------
    n_components : int, default 80
        The number of principal components.
    image_shape : (height, width), optional
        Needed only for flat rows.
    """

    def _fit_basis(self, rows: np.ndarray, y: Any) -> np.ndarray:
        if y is None:
            raise ValueError("Fisherfaces requires y to be passed, but the target y is None.")
        people = len(np.unique(np.asarray(y)))
        if people < 2 or len(rows) == people:
            raise InputError(
                "Fisherfaces needs two people or more, some with a second photo; "
                f"got {len(rows)} sample(s) of {people} class(es)."
            )
        axes = self._fit_principal_axes(rows, len(rows) - people)
        scalings = LinearDiscriminantAnalysis().fit(rows @ axes, y).scalings_
        return (axes @ scalings[:, : people - 1]).astype(rows.dtype)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
