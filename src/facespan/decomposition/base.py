"""The base class of the estimators that turn images into features."""

from functools import partial
from typing import Any

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from facespan._core.arrays import Array, check_values, convert_like, get_namespace, to_floats
from facespan._core.stacks import map_chunks
from facespan._core.validation import validate_images


class ImageTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Transforms in chunks. A subclass provides the projection of one chunk of floats."""

    _non_negative = False

    def _get_projection(self) -> partial[Array]:
        """A function of one chunk. It travels to Dask's workers, so it holds only the bases."""
        raise NotImplementedError

    def transform(self, X: Any) -> Array:
        """One flat row of features for each image.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        """
        return self._project(validate_images(self, X, reset=False))

    def _project(self, images: Array) -> Array:
        return map_chunks(partial(_compute_flat_features, self._get_projection()), images)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.positive_only = self._non_negative
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _compute_flat_features(project: partial[Array], images: Array) -> Array:
    check_values(images)
    return get_namespace(images).reshape(project(to_floats(images)), (images.shape[0], -1))


def project_flat(images: Array, basis: Array) -> Array:
    return get_namespace(images).reshape(images, (images.shape[0], -1)) @ convert_like(
        basis, images
    )
