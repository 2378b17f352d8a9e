"""Reducing the rank by merging the most similar components (after Guo and Holy 2024).

A fit that starts with extra components and merges them reaches a better local minimum, and sooner,
than one that has to move a misplaced component.
"""

from dataclasses import replace

import numpy as np

from facespan._core.arrays import convert_like, to_host
from facespan.decomposition.solvers.problem import Factors

_TINY = 1e-150


def merge_components(factors: Factors, rank: int) -> Factors:
    """Replace the pair that loses least by its best single component, until `rank` are left."""
    left, right = factors.left, factors.right
    grams = np.array([to_host(factor @ factor.T) for factor in (left, right)], float)
    count = grams.shape[1]
    # Merging is linear, so it is done on the Gram matrices, and applied to the factors once.
    mixes, is_active = np.array([np.eye(count)] * 2), np.ones(count, bool)
    for _ in range(count - rank):
        losses = np.where(np.outer(is_active, is_active), _compute_merge_losses(grams), np.inf)
        np.fill_diagonal(losses, np.inf)
        kept, dropped = pair = list(divmod(int(losses.argmin()), count))
        weights = _compute_merge_weights(*grams[:, pair][:, :, pair])
        for gram, mix, weight in zip(grams, mixes, weights, strict=True):
            mix[kept] = weight @ mix[pair]
            gram[kept] = weight @ gram[pair]
            gram[:, kept] = gram[:, pair] @ weight
        is_active[dropped] = False
    for_left, for_right = (convert_like(mix[is_active], left) for mix in mixes)
    return replace(factors, left=for_left @ left, right=for_right @ right)


def _compute_merge_losses(grams: np.ndarray) -> np.ndarray:
    """For each pair of components, the square of the second singular value of their sum."""
    squares = grams.diagonal(axis1=1, axis2=2)
    energies = squares[0] * squares[1]
    half_trace = (energies[:, None] + energies) / 2 + grams[0] * grams[1]
    determinant = (squares[:, :, None] * squares[:, None] - grams**2).prod(axis=0)
    return half_trace - np.sqrt(np.maximum(half_trace**2 - determinant, 0))


def _compute_merge_weights(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights that merge two components' left and right rows, from their 2×2 Grams."""
    (a, b), (c, d) = left @ right
    largest = (a + d) / 2 + np.sqrt((a - d) ** 2 / 4 + b * c)
    for_right = np.array([b + largest - d, c + largest - a]).clip(_TINY)  # Its eigenvector.
    for_right /= np.sqrt(for_right @ right @ for_right) or 1
    for_left = right @ for_right
    balance = (for_left @ left @ for_left) ** 0.25
    return (for_left / balance, for_right * balance) if balance else (np.eye(2)[0], np.eye(2)[0])
