"""A face of which only the embedding is known."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facespan._core.errors import InputError, truncate_text
from facespan._core.face import NO_BOX, NO_CROP, Box, Face

_MIN_NORM, _MAX_NORM = 0.05, 1e6


@dataclass(frozen=True, init=False, eq=False)
class Embedding:
    """A stored vector. It is accepted wherever a photo is.

    Parameters
    ----------
    vector : array-like of shape (dimension,)
        From `embed`, or from another program that ran the same network.
    model : str
        The `model` of the face that it came from, such as "sface". For face_recognition's
        encodings, "dlib". A directory that `calibrate` wrote stands for its model.
    path, box : optional
        Where the face was. Results repeat them.
    """

    vector: NDArray[np.float32] = field(repr=False)
    model: str
    path: str | None
    box: Box | None

    def __init__(
        self,
        vector: ArrayLike,
        model: str | os.PathLike[str],
        *,
        path: str | None = None,
        box: Box | None = None,
    ) -> None:
        if not model or not isinstance(model, str | os.PathLike):
            raise InputError(
                f"Expected a name such as 'sface' as the embedding's model, got {model!r}"
            )
        fields = {"vector": _check_vector(vector), "model": os.fspath(model)}
        vars(self).update(fields, path=path, box=box)

    def to_face(self) -> Face:
        """Convert to a `Face` without pixels."""
        return Face(
            self.box or NO_BOX, NO_CROP, path=self.path, embedding=self.vector, model=self.model
        )


def _check_vector(vector: ArrayLike) -> NDArray[np.float32]:
    try:
        values = np.asarray(vector)
    except TypeError, ValueError:  # It is ragged, or on another device.
        values = np.array(None)
    if values.dtype.kind not in "fiu" or values.squeeze().ndim != 1 or not values.size:
        got = (
            f"the shape {values.shape}"
            if values.dtype.kind in "fiu"
            else truncate_text(repr(vector))
        )
        raise InputError(f"Expected an embedding as one row of numbers, got {got}")
    if not np.isfinite(values).all():
        raise InputError("Expected an embedding of finite numbers, got NaN or infinity")
    with np.errstate(over="ignore"):
        norm = np.linalg.norm(values.astype(float))
    if not _MIN_NORM <= norm <= _MAX_NORM:
        raise InputError(f"Expected an embedding as a network gives it, got a norm of {norm:g}")
    return values.astype(np.float32).ravel()


def has_only_embeddings(photos: Sequence[object]) -> bool:
    return all(isinstance(photo, Embedding) for photo in photos)


def infer_model(photos: Iterable[object]) -> str | None:
    """That of the first embedding, if there is one."""
    return next((photo.model for photo in photos if isinstance(photo, Embedding)), None)
