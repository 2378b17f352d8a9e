"""Modular 2DPCA (Yuan, Wu, Wang, Yang and Kittler)."""

from functools import partial
from operator import add
from typing import Any, Self

import numpy as np

from facespan._core.arrays import check_values, get_float_type, get_safe_scale, to_floats
from facespan._core.stacks import apply_to_sample, sum_chunks
from facespan._core.validation import check_integer, check_pair, validate_images
from facespan.decomposition.base import ImageTransformer


class Modular2DPCA(ImageTransformer):
    """Cut each image into blocks Z, and keep WᵀZ of each, W being the blocks' principal axes.

    Parameters
    ----------
    blocks : (rows, columns)
        The grid; (1, 1) is plain 2DPCA. Where it does not divide the image, blocks overlap by a
        pixel, so that none is dropped.
    n_components : r
        Columns of W, cut to the height of a block.
    image_shape : (height, width), optional
        Needed only for flat rows.

    Attributes
    ----------
    basis_ : W, (block height × r)
    explained_variance_ : the r largest eigenvalues of the blocks' scatter S
    blocks_ : the grid, cut to the image's size
    """

    def __init__(
        self,
        blocks: tuple[int, int] = (4, 4),
        n_components: int = 11,
        *,
        image_shape: tuple[int, int] | None = None,
    ) -> None:
        self.blocks = blocks
        self.n_components = n_components
        self.image_shape = image_shape

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the blocks' principal axes from a stack of images.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        y : None
            Ignored.
        """
        self.__dict__.pop("_sums", None)
        return self.partial_fit(X)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add images. The result is that of one `fit` on all of them.

        Parameters
        ----------
        X : array of shape (n_images, height, width)
            RGB stacks are converted, and flat rows need `image_shape`.
        y : None
            Ignored.
        """
        first = not hasattr(self, "_sums")
        images = validate_images(self, X, reset=first)
        rank = check_integer("n_components", self.n_components)
        if first:
            self.blocks_ = tuple(map(min, check_pair("blocks", self.blocks), images.shape[1:]))
            self._scale, self._origin = apply_to_sample(_choose_units, images[:16], seed=0)
        scatter = partial(_sum_blocks, grid=self.blocks_, scale=self._scale, origin=self._origin)
        sums = sum_chunks(scatter, images)
        self._sums: list[Any] = sums if first else list(map(add, self._sums, sums))

        count, total, products = self._sums
        mean = total / count
        values, vectors = np.linalg.eigh(products / count - mean @ mean.T)
        values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
        signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
        self.basis_ = (vectors * signs).astype(get_float_type(images))
        with np.errstate(over="ignore"):
            self.explained_variance_ = np.maximum(values, 0) * self._scale * self._scale
        self._n_features_out = self.blocks_[0] * self.blocks_[1] * len(values) * mean.shape[1]
        return self

    def _get_projection(self) -> partial[np.ndarray]:
        return partial(_project, grid=self.blocks_, basis=self.basis_)


def get_block_indices(length: int, count: int) -> np.ndarray:
    """(count × size): equal blocks that cover a length, overlapping as little as they can."""
    size = -(-length // count)
    return np.linspace(0, length - size, count).round().astype(int)[:, None] + np.arange(size)


def _split_blocks(images: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """(images × grid rows × block height × grid columns × block width)."""
    for axis, count in enumerate(grid, start=1):
        if images.shape[axis] % count:
            images = images.take(get_block_indices(images.shape[axis], count).ravel(), axis=axis)
    return images.reshape(len(images), grid[0], images.shape[1] // grid[0], grid[1], -1)


def _choose_units(images: np.ndarray) -> tuple[float, float]:
    """Sums are taken about a typical pixel, so that the scatter is not lost to rounding."""
    scale = get_safe_scale(check_values(images))
    return scale, float(to_floats(images, scale).mean())


def _sum_blocks(images: np.ndarray, grid: tuple[int, ...], scale: float, origin: float) -> list:
    check_values(images)
    blocks = _split_blocks(images, grid).transpose(2, 0, 1, 3, 4)
    lines = np.subtract(to_floats(blocks, scale), origin, order="C").reshape(len(blocks), -1)
    count = lines.shape[1] // blocks.shape[4]
    total = np.ones(count, lines.dtype) @ lines.reshape(len(lines), count, -1)
    return [count, total.astype(np.float64), (lines @ lines.T).astype(np.float64)]


def _project(images: np.ndarray, grid: tuple[int, ...], basis: np.ndarray) -> np.ndarray:
    blocks = _split_blocks(images, grid)
    bands = basis.T.astype(images.dtype) @ blocks.reshape(*blocks.shape[:3], -1)
    return bands.reshape(*bands.shape[:3], grid[1], -1).transpose(0, 1, 3, 2, 4)
