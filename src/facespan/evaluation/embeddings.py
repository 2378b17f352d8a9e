"""Embeddings in an evaluation: given as a matrix or a file, or computed by the user's function."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, override
from zipfile import BadZipFile

import numpy as np

from facespan._core.errors import InputError, UnreadableError
from facespan._core.grouping import get_group_starts
from facespan._core.progress import track
from facespan._core.threads import split_range
from facespan.io.sources import open_binary
from facespan.matching.base import Matcher

COSINE = "cosine"
"""What the default method is called when the faces are embeddings."""
_IMAGES_PER_CALL = 64
_MATRIX_KEYS = ("embeddings", "features", "vectors", "x")
_LABEL_KEYS = ("labels", "names", "people", "identities", "y")

type EmbeddingFunction = Callable[[np.ndarray], Any]


class CosineMatcher(Matcher):
    """A client's score is the cosine with the nearest of their embeddings."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        order, self.counts_ = self._group(y)
        self.references_ = normalize_rows(X[order])
        return self

    @override
    def score_clients(self, X: Any) -> np.ndarray:
        cosines = normalize_rows(X) @ self.references_.T
        return np.maximum.reduceat(cosines, get_group_starts(self.counts_), axis=1)


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    rows = rows / np.abs(rows).max(axis=1, keepdims=True).clip(1e-30)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30)


def is_embedding_function(method: object) -> bool:
    return callable(method) and not isinstance(method, type) and not hasattr(method, "fit")


def embed_images(
    function: EmbeddingFunction, images: Sequence[np.ndarray] | np.ndarray, name: str
) -> np.ndarray:
    """Call `function` on batches, each a new array that it may change."""
    batches, results = split_range(len(images), _IMAGES_PER_CALL), []
    for batch in track(batches, name, len(batches)):
        output = function(np.array(images[batch]))
        rows = np.asarray(output.detach().cpu() if hasattr(output, "detach") else output)
        count = batch.stop - batch.start
        if rows.ndim != 2 or len(rows) != count or rows.dtype.kind not in "biuf":
            raise InputError(
                f"Expected {name} to return one row of numbers for each of {count} images, "
                f"got {rows.dtype} of shape {rows.shape}"
            )
        if not np.isfinite(rows).all():
            raise InputError(f"Expected {name} to return finite numbers, got NaN or infinity")
        results.append(rows.astype(np.result_type(rows, np.float32)))
    return np.concatenate(results)


def is_embedding_archive(faces: object) -> bool:
    return isinstance(faces, Path) and faces.suffix.lower() == ".npz"


def read_archive(path: Path) -> dict[str, np.ndarray]:
    """Its arrays, with the matrix under "embeddings" and the labels under "labels"."""
    with open_binary(path) as file:
        try:
            arrays = dict(np.load(file, allow_pickle=False))
        except (BadZipFile, EOFError, TypeError, ValueError) as error:
            cause = "not an .npz file"
            if "Object arrays" in str(error):
                cause = "it has an array of objects, which is a pickle; save it with astype(str)"
            raise UnreadableError(path, cause) from None
    chosen = {}
    for keys, dimensions in ((_MATRIX_KEYS, 2), (_LABEL_KEYS, 1)):
        candidates = [key for key, array in arrays.items() if array.ndim == dimensions]
        candidates = [key for key in candidates if key.casefold() in keys] or candidates
        if len(candidates) != 1 and keys[0] not in candidates:
            raise InputError(
                f"{path}: expected a matrix named 'embeddings' and a vector named 'labels'; "
                f"it has {', '.join(f'{key} {array.shape}' for key, array in arrays.items())}"
            )
        chosen[keys[0]] = arrays[keys[0] if keys[0] in candidates else candidates[0]]
    return arrays | chosen
