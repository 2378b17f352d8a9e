"""Filling the hidden pixels of images from a two-sided basis.

A band of hidden rows leaves some coefficients of L C Rᵀ undetermined. So an image is taken to be
the mean image plus L C Rᵀ, where C has a Gaussian prior with a separable covariance.
"""

from dataclasses import dataclass

import numpy as np

from facespan._core.arrays import Array, convert_like, get_namespace, project, to_floats, to_host

_NOISE = 1.0
"""A pixel's variance around the model, as a multiple of its variance around the mean. Neighbors'
errors are correlated, so the best value on ORL is far above the model's residual."""
_ITERATIONS = 20


@dataclass(frozen=True)
class ImagePrior:
    mean: np.ndarray
    left: np.ndarray
    right: np.ndarray
    """Orthonormal bases, rotated so that the prior is diagonal."""
    variances: np.ndarray
    """The prior variances of the coefficients, which sum to about 1."""


def fit_prior(images: Array, left: Array, right: Array) -> ImagePrior:
    pixels = to_host(to_floats(images))
    mean, scale = pixels.mean(axis=0), pixels.max() or 1
    bases = [np.linalg.qr(to_host(basis))[0] for basis in (left, right)]
    coefficients = project((pixels - mean) / scale, *bases).astype(float)
    variances = []
    for axis, rows in enumerate((coefficients, coefficients.mT)):
        values, rotation = np.linalg.eigh((rows @ rows.mT).sum(axis=0))
        bases[axis] = bases[axis] @ rotation
        variances.append((values / (values.sum() or 1)).clip(1e-9))
    return ImagePrior(mean, bases[0], bases[1], np.outer(variances[0], variances[1]))


def inpaint_images(images: Array, weights: Array, prior: ImagePrior) -> Array:
    """Blend each image with its most probable reconstruction, which conjugate gradients find.

    `weights` are from 0 to 1, and `images` are finite.
    """
    xp = get_namespace(images)
    mean, rows, columns = (
        convert_like(part, images) for part in (prior.mean, prior.left, prior.right)
    )
    ridge = convert_like(_NOISE / prior.mean.size / prior.variances, images)
    diagonal = xp.mean(weights, axis=(1, 2), keepdims=True) + ridge
    scale = float(prior.mean.max()) or 1

    def dot(first: Array, second: Array) -> Array:
        return xp.sum(first * second, axis=(1, 2), keepdims=True) + 1e-20

    residual = project(weights * (images - mean) / scale, rows, columns)
    solution, direction = xp.zeros_like(residual), residual / diagonal
    progress = dot(residual, direction)
    for _ in range(_ITERATIONS):
        model = project(direction, rows.T, columns.T)
        change = project(weights * model, rows, columns) + ridge * direction
        step = progress / dot(direction, change)
        solution, residual = solution + step * direction, residual - step * change
        preconditioned = residual / diagonal
        previous, progress = progress, dot(residual, preconditioned)
        direction = preconditioned + progress / previous * direction
    model = xp.clip(mean + scale * project(solution, rows.T, columns.T), 0, None)
    return weights * images + (1 - weights) * model
