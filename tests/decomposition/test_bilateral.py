"""Each of Gao and Pan's methods against a slow, literal reading of its equations."""

import tracemalloc

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power, orthogonal_procrustes, subspace_angles
from scipy.optimize import nnls
from sklearn.pipeline import make_pipeline

import facespan as fs
from facespan.decomposition import views
from facespan.decomposition.weighting import WithinPersonWhitening


def run_reference_nmf(V, rank):
    """Eq. 2 and 3."""
    rng = np.random.default_rng(0)
    B, C = rng.random((len(V), rank)), rng.random((rank, V.shape[1]))
    for _ in range(1500):
        C *= B.T @ V / (B.T @ B @ C + 1e-12)
        B *= V @ C.T / (B @ C @ C.T + 1e-12)
    return B, C


def build_reference_diagonal(A):
    if A.shape[0] <= A.shape[1]:
        return np.array([np.roll(row, -i) for i, row in enumerate(A)])
    return np.array([np.roll(column, -j) for j, column in enumerate(A.T)]).T


def compute_residual(V, basis):
    return np.linalg.norm([nnls(basis, column)[1] for column in V.T])


def measure_accuracy(orl, *steps):
    return make_pipeline(*steps, fs.NearestNeighbour()).fit(*orl.train).score(*orl.test)


@pytest.fixture
def planted(rng):
    """Images L · C · Rᵀ, plus a little noise."""
    L, R = (
        np.kron(np.eye(3), rng.random((4, 1)) + 0.2),
        np.kron(np.eye(2), rng.random((5, 1)) + 0.2),
    )
    return L @ rng.random((25, 3, 2)) ** 2 @ R.T + 0.002 * rng.random((25, 12, 10))


@pytest.mark.parametrize("solver", ["hals", "mu"])
def test_bilateral_nmf(planted, solver):
    model = fs.BilateralNMF((3, 2), solver=solver, tol=0, max_iter=500).fit(planted)
    L, R = model.row_basis_, model.column_basis_
    assert subspace_angles(L, run_reference_nmf(np.hstack(planted), 3)[0]).max() < 0.01
    assert subspace_angles(R, run_reference_nmf(np.hstack(planted.mT), 2)[0]).max() < 0.01
    np.testing.assert_allclose(L.T @ L, np.eye(3), atol=1e-9)
    features = model.transform(planted)
    np.testing.assert_allclose(features, [(L.T @ A @ R).ravel() for A in planted])
    np.testing.assert_allclose(model.inverse_transform(features), L @ L.T @ planted @ R @ R.T)
    np.testing.assert_allclose(model.basis_images()[2, 1], np.outer(L[:, 2], R[:, 1]))


def test_without_orthogonalizing_the_bases_are_non_negative_and_still_reconstruct(planted):
    model = fs.BilateralNMF((3, 2), orthogonalize=False).fit(planted)
    for basis in (model.row_basis_, model.column_basis_):
        assert basis.min() >= 0
        np.testing.assert_allclose(np.linalg.norm(basis, axis=0), 1)
    np.testing.assert_allclose(
        model.inverse_transform(model.transform(planted)), planted, atol=0.005
    )


def test_serial_nmf_factorizes_the_coefficients(planted, rng):
    images = planted + rng.random(planted.shape) * 0.2
    model = fs.SerialNMF((3, 2), orthogonalize=False).fit(images)
    H = np.array([[nnls(model.row_basis_, column)[0] for column in A.T] for A in images])
    assert subspace_angles(model.column_basis_, run_reference_nmf(np.hstack(H), 2)[0]).max() < 0.003


@pytest.mark.slow
def test_flat_nmf(planted):
    V = planted.reshape(25, -1).T
    plain = fs.FlatNMF(6, orthogonalize=False).fit(planted)
    assert compute_residual(V, plain.basis_) <= 1.01 * compute_residual(
        V, run_reference_nmf(V, 6)[0]
    )
    np.testing.assert_allclose(plain.transform(planted), V.T @ plain.basis_)
    basis = fs.FlatNMF(6).fit(planted).basis_
    np.testing.assert_allclose(
        basis @ basis.T, plain.basis_ @ np.linalg.pinv(plain.basis_), atol=1e-8
    )


@pytest.mark.parametrize("shape", [(4, 7), (7, 4), (5, 5)])
def test_views(rng, shape):
    A = rng.random(shape)
    expected = [A, build_reference_diagonal(A), A[:, ::-1], build_reference_diagonal(A[:, ::-1])]
    np.testing.assert_array_equal([view(A[None])[0] for view in views.VIEWS], expected)


@pytest.mark.parametrize("align", [True, False])
def test_mixed_basis(orl, align):
    images = orl.images[:40, ::4, ::4].astype(float)
    fits = [fs.BilateralNMF(4).fit(view(images)) for view in views.VIEWS]
    model = fs.MixedBasisNMF(4, align=align).fit(images)
    for side in ("row_basis_", "column_basis_"):
        bases = [getattr(fit, side) for fit in fits]
        if align:
            bases = [basis @ orthogonal_procrustes(basis, bases[0])[0] for basis in bases]
        total = np.tensordot([0.3, 0.2, 0.2, 0.3], bases, 1)
        assert subspace_angles(getattr(model, side), total).max() < 1e-3
        assert align or np.allclose(getattr(model, side), total, atol=1e-3)


def test_whitening_and_weighting(rng):
    X, y = rng.normal(size=(30, 5)) * [5, 3, 1, 1, 0.1], np.arange(30) // 3
    within = np.vstack([X[y == person] - X[y == person].mean(0) for person in range(10)])
    S = within.T @ within
    whitened = X @ fractional_matrix_power(np.eye(5) + S / (0.3 * np.trace(S) / 5), -0.5)
    np.testing.assert_allclose(WithinPersonWhitening(0.3).fit_transform(X, y), whitened)
    v, axes = np.linalg.eigh(np.cov(whitened.T))
    expected = whitened @ axes * np.sqrt(v / (v + v.mean()))
    np.testing.assert_allclose(abs(fs.FeatureWeighting().fit_transform(X, y)), abs(expected))


def test_accuracy_on_orl(orl):
    plain = measure_accuracy(orl, fs.BilateralNMF(20))
    assert plain >= 0.9
    assert measure_accuracy(orl, fs.BilateralNMF(20), fs.FeatureWeighting()) > plain
    mixed = fs.MixedBasisNMF(20)
    assert measure_accuracy(orl, mixed) >= 0.905
    compute_error = np.mean(
        (mixed.inverse_transform(mixed.transform(orl.test[0])) - orl.test[0]) ** 2
    )
    assert 10 * np.log10(255**2 / compute_error) >= 24


@pytest.mark.parametrize("kind", ["faces", "noise"])
def test_fit_takes_at_most_three_times_the_images(orl, rng, kind):
    images = orl.train[0].astype("f") if kind == "faces" else rng.random((150, 112, 92), "f")
    model = fs.BilateralNMF(20, max_iter=10).fit(images[:3])
    tracemalloc.start()
    model.fit(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 3 * images.nbytes
