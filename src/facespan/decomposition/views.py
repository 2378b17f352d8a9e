"""Gao and Pan's four views of a stack of images (their Fig. 2)."""

import numpy as np

from facespan._core.arrays import Array, convert_like, get_namespace


def original(images: Array) -> Array:
    return images


def mirror(images: Array) -> Array:
    """Left and right swapped."""
    return get_namespace(images).flip(images, axis=2)


def diagonal(images: Array) -> Array:
    """Row i rolled left by i or, in an image higher than wide, column j rolled up by j."""
    xp = get_namespace(images)
    count, height, width = images.shape
    row, column = np.indices((height, width))
    if height <= width:
        column = (column + row) % width
    else:
        row = (row + column) % height
    source = convert_like((row * width + column).ravel(), images, xp.int64)
    return xp.reshape(xp.take(xp.reshape(images, (count, -1)), source, axis=1), images.shape)


def mirror_diagonal(images: Array) -> Array:
    return diagonal(mirror(images))


VIEWS = (original, diagonal, mirror, mirror_diagonal)
