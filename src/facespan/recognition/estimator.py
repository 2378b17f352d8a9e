"""The recogniser as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from PIL import Image
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import assert_all_finite, check_is_fitted

from facespan._core.arrays import check_values
from facespan._core.face import CROP_SHAPE, Face
from facespan._core.pixels import resize_image, to_uint8
from facespan._core.probes import InMemoryPhotos, Probe, stack_records
from facespan._core.threads import limit_blas_threads, map_threads, split_range
from facespan._core.validation import validate_images
from facespan.builtin.extraction import BATCH_SIZE
from facespan.builtin.reranking import MAX_PHOTOS
from facespan.matching.base import Matcher
from facespan.models.store import StrPath, find_model
from facespan.recognition.factory import create_encoder, create_finder


class FaceRecognizer(Matcher):
    """Recognise face crops of any size, from one photo a person up, with nothing to tune.

    A score says how far a client stands out from strangers in general, roughly in standard
    deviations. In place of crops it also takes the faces that `find_faces` gives.

    Parameters
    ----------
    model : str or folder, optional
        A pretrained model's name, such as "sface", or a folder that holds its files. By default,
        the built-in recogniser is used.
    adapt : bool
        Whether the people enrolled refine the prior, as they do by default. If False, a client's
        score does not depend on who else is enrolled.
    image_shape : (height, width), optional
        Needed only for flat rows.
    """

    def __init__(
        self,
        *,
        model: StrPath | None = None,
        adapt: bool = True,
        image_shape: tuple[int, int] | None = None,
    ) -> None:
        self.model = model
        self.adapt = adapt
        self.image_shape = image_shape

    def fit(self, X: Any, y: Any) -> Self:
        """Enrol these faces under their labels.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        y : array of shape (n_images,)
            The labels.
        """
        images = self._validate_images(X, reset=True)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_consistent_length(images, y)
        order, counts = self._group(y)
        model = None if self.model is None else find_model(self.model)
        self._finder, self._encoder = create_finder(model, cropped=True), create_encoder(model)
        keeps_crops = model is None and len(images) <= MAX_PHOTOS  # Only reranking needs them.

        def encode_batch(batch: slice) -> tuple[np.ndarray, list[np.ndarray]]:
            probes = self._encode(images[batch], as_probes=False)
            return stack_records(probes), [probe.face.crop for probe in probes if keeps_crops]

        with limit_blas_threads():
            batches = map_threads(encode_batch, split_range(len(images), BATCH_SIZE))
            records = np.concatenate([records for records, _ in batches])[order]
            crops = np.concatenate([crops for _, crops in batches])[order] if keeps_crops else None
            photos = InMemoryPhotos(counts, records, crops)
            self.scorer_ = self._encoder.create_scorer(photos, self.adapt is not False)
            self.scorer_.prepare()  # So that predicting changes nothing.
        return self

    def score_clients(self, X: Any) -> np.ndarray:
        """A (probes × clients) array, its columns in the order of `classes_`.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        """
        images = self._validate_images(X, reset=False)

        def score_batch(batch: slice) -> np.ndarray:
            return self.scorer_.score_clients(self._encode(images[batch], as_probes=True))

        with limit_blas_threads():
            return np.concatenate(map_threads(score_batch, split_range(len(images), BATCH_SIZE)))

    def _validate_images(self, X: Any, reset: bool) -> Any:
        first: Any = (
            X[0] if isinstance(X, list | tuple | np.ndarray) and np.iterable(X) and len(X) else None
        )
        if isinstance(first, Face):
            if reset:
                self.image_shape_ = CROP_SHAPE
            check_is_fitted(self)
            return X
        gray = validate_images(self, X, reset=reset)
        is_rgb = np.ndim(first) == 3 and np.shape(first)[2] >= 3
        return np.asarray(X)[..., :3] if is_rgb and self.model is not None else gray

    def _encode(self, images: Any, as_probes: bool) -> list[Probe]:
        return self._encoder.encode([*map(self._to_face, images)], as_probes)

    def _to_face(self, image: Any) -> Face:
        if isinstance(image, Face):
            return self._finder.realign_face(image)
        image = np.asarray(image)
        if image.dtype != np.uint8:
            check_values(image)
        if self.model is None:
            return Face(
                (0, 0, image.shape[1], image.shape[0]), resize_image(to_uint8(image), CROP_SHAPE)
            )
        return self._finder.from_crop(Image.fromarray(to_uint8(image)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = True  # On the checks' points in a plane, that is.
        return tags
