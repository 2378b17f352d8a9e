"""Initial factors. Data is (samples × features), and factors have `rank` rows."""

import numpy as np

from facespan._core.arrays import Array, convert_like, get_namespace, to_host, widen
from facespan.decomposition.solvers.operands import Operand, Sketch, multiply_factor
from facespan.decomposition.solvers.problem import Factors

_RESOLVED = 1e-10
"""Above this fraction of the largest, a Gram matrix's eigenvalues have six correct digits."""


def create_gaussian_basis(rank: int, length: int) -> np.ndarray:
    """Overlapping Gaussians along a line. Lines of photos are smooth, so this is nearly a fit."""
    spacing = length / rank
    centers = (np.arange(rank) + 0.5) * spacing - 0.5
    distances = np.abs(np.arange(length) - centers[:, None]) / (spacing / 2)
    return np.where(distances < 6, np.exp(-0.5 * distances**2), 0.0)


def create_random_factor(
    rank: int, length: int, mean: float, rng: np.random.Generator
) -> np.ndarray:
    """Half-normal entries, scaled so that the product of two such factors is near `mean`."""
    return np.sqrt(mean / rank) * np.abs(rng.standard_normal((rank, length)))


def compute_truncated_svd(
    data: Operand, rank: int, products: int, reference: Array, rng: np.random.Generator
) -> Sketch:
    """By subspace iteration (Halko, Martinsson and Tropp 2011), with the strongest pair first.

    It takes three products with the data or more. Only the shorter side is orthonormalised.
    """
    if data.shape[0] < data.shape[1]:
        return compute_truncated_svd(data.T, rank, products, reference, rng).T
    length = data.shape[products % 2]
    axes = convert_like(rng.random((min(rank, data.shape[1]), length), np.float32) - 0.5, reference)
    for left in range(products - 1, 0, -1):
        axes = (
            _orthonormalize_rows(multiply_factor(data.T, axes))
            if left % 2
            else multiply_factor(data, axes)
        )
    scores = multiply_factor(data, axes)
    rotation = convert_like(_decompose_gram(scores)[1].T[::-1].copy(), reference)
    return Sketch(rotation @ scores, rotation @ axes)


def _orthonormalize_rows(rows: Array) -> Array:
    """Orthonormalize by whitening, which is faster than QR. It repeats if ill-conditioned."""
    xp, wide = get_namespace(rows), widen(rows)
    resolved = _RESOLVED if wide.dtype == xp.float64 else _RESOLVED**0.5
    for _ in range(3):
        values, vectors = _decompose_gram(wide)
        floor = resolved * values[-1] or 1.0
        wide = convert_like((vectors / np.sqrt(np.maximum(values, floor))).T, wide) @ wide
        if values[0] >= floor:
            break
    return xp.astype(wide, rows.dtype)


def _decompose_gram(rows: Array) -> tuple[np.ndarray, np.ndarray]:
    """Decompose on the host, which has float64 and is faster than a GPU for a small matrix."""
    return np.linalg.eigh(to_host(rows @ rows.T).astype(np.float64))


def orthonormalize_columns(columns: Array) -> Array:
    """Orthonormal columns with the same span, each on the same side as the one it came from."""
    xp = get_namespace(columns)
    q, r = xp.linalg.qr(columns)
    return xp.where(xp.linalg.diagonal(r) < 0, -q, q)


def initialize_nndsvd(svd: Sketch, rank: int) -> Factors:
    """The heavier-signed part of each singular pair (Boutsidis and Gallopoulos 2008)."""
    xp, (left, right) = get_namespace(svd.left), _compute_signed_norms(svd)
    weights, count = left * right, svd.left.shape[0]
    negative = xp.astype(weights[count:] > weights[:count], xp.int64)
    pairs = xp.arange(count, device=weights.device)
    return _extract_signed_parts(svd, (pairs + count * negative)[:rank], left, right)


def select_largest_parts(svd: Sketch, min_count: int, max_count: int) -> Factors:
    """The heaviest of all the singular pairs' positive and negative parts.

    A strong pair often contrasts two real components, and NNDSVD would keep only one of them.
    """
    xp, (left, right) = get_namespace(svd.left), _compute_signed_norms(svd)
    weights = left * right
    # Past the data's own rank, the pairs are rounding, which would decide where the fit ends.
    real = max(int(xp.count_nonzero(weights > _RESOLVED * xp.max(weights))), min_count)
    return _extract_signed_parts(
        svd, xp.argsort(-weights, stable=True)[: min(real, max_count)], left, right
    )


def _compute_signed_norms(svd: Sketch) -> list[Array]:
    """For each side, the norms of its rows' positive parts, and then of their negative parts."""
    xp, norms = get_namespace(svd.left), []
    for side in (svd.left, svd.right):
        above = xp.maximum(side, convert_like(0, side))
        squares = xp.vecdot(above, above)
        below = xp.maximum(xp.vecdot(side, side) - squares, convert_like(0, side))
        norms.append(xp.sqrt(xp.concat([squares, below])))
    return norms


def _extract_signed_parts(
    svd: Sketch, chosen: Array, left_norms: Array, right_norms: Array
) -> Factors:
    xp, count, zero = get_namespace(svd.left), svd.left.shape[0], convert_like(0, svd.left)
    sign = 1 - 2 * xp.astype(chosen >= count, svd.left.dtype)
    balance = xp.take(xp.sqrt((right_norms + 1e-18) / (left_norms + 1e-18)), chosen)
    left, right = (xp.take(side, chosen % count, axis=0) for side in (svd.left, svd.right))
    left *= (sign * balance)[:, None]
    right *= (sign / balance)[:, None]
    return Factors(xp.maximum(left, zero), xp.maximum(right, zero))
