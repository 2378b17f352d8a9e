import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import kl_div
from sklearn.datasets import load_digits
from sklearn.decomposition import NMF as ScikitNMF
from sklearn.exceptions import ConvergenceWarning

from facespan import NMF
from facespan._core.device_sparse import DeviceCsr
from facespan.decomposition.solvers import operands, updates
from facespan.decomposition.solvers.merging import merge_components
from facespan.decomposition.solvers.problem import Factors

pytestmark = pytest.mark.filterwarnings("ignore:Maximum number of iterations")


@pytest.fixture
def matrix(rng):
    return rng.gamma(1, size=(120, 6)) @ rng.gamma(1, size=(6, 70)) + rng.random((120, 70))


@given(st.integers(1, 9), st.integers(1, 600), st.integers(0, 99))
def test_sweep_is_textbook_hals(rank, columns, seed):
    rng = np.random.default_rng(seed)
    other, data, start = (
        rng.random((rank, 12)),
        rng.random((12, columns)),
        rng.random((rank, columns)),
    )
    expected = start.copy()
    for j in range(rank):
        rest = data - other.T @ expected + np.outer(other[j], expected[j])
        expected[j] = np.maximum(other[j] @ rest / (other[j] @ other[j]), 0)
    ahead, value = start.copy(), start.copy()
    updates.sweep_rows(ahead, value, slice(0, columns), other @ other.T, other @ data, 0.5, 1)
    np.testing.assert_allclose(value, expected, atol=1e-10)
    np.testing.assert_allclose(ahead, np.maximum(1.5 * expected - 0.5 * start, 0), atol=1e-10)


def test_device_solver_converges_to_scipys_nnls(rng):
    other, data = rng.random((6, 30)) * np.logspace(-2, 2, 6)[:, None], rng.random((30, 40))
    other[2] = 0
    actual = updates.solve_least_squares(*map(strict.asarray, (other @ other.T, other @ data)), 500)
    expected = np.transpose([nnls(other.T, column)[0] for column in data.T])
    np.testing.assert_allclose(np.asarray(actual), expected, atol=1e-7)


@pytest.mark.slow
def test_device_solver_is_stable_at_a_high_rank():
    digits = load_digits().data.astype(np.float32)
    actual = NMF(40).fit(strict.asarray(digits)).reconstruction_err_
    assert actual <= 1.05 * ScikitNMF(40, init="nndsvda").fit(digits).reconstruction_err_


def test_device_csr_agrees_with_scipy(rng):
    """With NumPy's arrays in place of a GPU's."""
    expected, factors = sparse.random_array((9, 7), density=0.3, rng=rng), rng.random((9, 1))
    matrix = DeviceCsr._from_entries(expected.data, expected.row, expected.col, expected.shape)
    actual = ((matrix * factors) ** 2 / 4).T
    rebuilt = sparse.csr_array((actual.data, actual.indices, actual.indptr), actual.shape)
    for dense in (actual.toarray(), rebuilt.toarray()):
        np.testing.assert_allclose(dense, ((expected.toarray() * factors) ** 2 / 4).T)


def test_mu_matches_lee_and_seung(matrix, rng):
    W, H = rng.random((120, 4)), rng.random((4, 70))
    model = NMF(4, solver="mu", init="custom", max_iter=15, tol=0).fit(matrix, W=W, H=H)
    for _ in range(15):
        W = W * (matrix @ H.T) / (W @ H @ H.T)
        H = H * (W.T @ matrix) / (W.T @ W @ H)
    np.testing.assert_allclose(model.components_, H, rtol=1e-4)


@pytest.mark.parametrize("solver", ["hals", "mu"])
def test_loss_decreases(matrix, solver):
    errors = [
        NMF(5, solver=solver, max_iter=n, tol=0).fit(matrix).reconstruction_err_
        for n in (1, 4, 16, 64)
    ]
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize("init", [None, "nndsvd", "nndsvda", "nndsvdar", "random"])
@pytest.mark.parametrize("wide", [False, True])
def test_error_is_no_higher_than_scikit_learn(matrix, init, wide):
    matrix = matrix.T if wide else matrix
    ours, theirs = (kind(6, init=init, random_state=0) for kind in (NMF, ScikitNMF))
    W = ours.fit_transform(matrix)
    assert W.min() >= 0 and ours.components_.min() >= 0
    assert ours.reconstruction_err_ == pytest.approx(
        np.linalg.norm(matrix - ours.inverse_transform(W))
    )
    assert ours.reconstruction_err_ <= theirs.fit(matrix).reconstruction_err_ * 1.001


def test_transform_is_non_negative_least_squares(matrix):
    model = NMF(5)
    fitted = model.fit_transform(matrix)
    expected = [nnls(model.components_.T, row)[0] for row in matrix]
    np.testing.assert_allclose(model.transform(matrix), expected, atol=1e-3)
    np.testing.assert_allclose(fitted, expected, atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_penalties_match_scikit_learn(matrix, l1_ratio):
    def objective(kind):
        model = kind(4, alpha_W=0.05, alpha_H=0.02, l1_ratio=l1_ratio, max_iter=2000, tol=1e-7)
        W, H = model.fit_transform(matrix), model.components_
        costs = [l1_ratio * F.sum() + (1 - l1_ratio) * (F**2).sum() / 2 for F in (W, H)]
        return ((matrix - W @ H) ** 2).sum() / 2 + 70 * 0.05 * costs[0] + 120 * 0.02 * costs[1]

    assert 0.9 < objective(NMF) / objective(ScikitNMF) < 1.002


@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, np.float32]
)
def test_sparse_and_float32_agree_with_dense(matrix, rng, form):
    matrix *= rng.random(matrix.shape) < 0.3
    expected = NMF(3).fit(matrix).reconstruction_err_
    assert NMF(3).fit(form(matrix)).reconstruction_err_ == pytest.approx(expected, rel=1e-3)


def test_exact_product_is_recovered_past_float32(rng):
    matrix = (rng.random((60, 3)) * (rng.random((60, 3)) < 0.6)) @ np.kron(
        np.eye(3), rng.random(10)
    )
    assert NMF(3, tol=0).fit(matrix).reconstruction_err_ < 1e-7 * np.linalg.norm(matrix)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "cd", "beta_loss": 1}, "does not handle"),
        ({"beta_loss": "hellinger"}, "beta_loss"),
        ({"beta_loss": np.nan}, "beta_loss"),
        ({"beta_loss": "itakura-saito"}, "contains zeros"),
        ({"init": "custom"}, "shape"),
    ],
)
def test_invalid_parameters_raise(options, message):
    with pytest.raises(ValueError, match=message):
        NMF(2, **options).fit(np.eye(3))


def test_negative_values_are_rejected(matrix):
    with pytest.raises(ValueError, match="Negative"):
        NMF(2).fit(-matrix)


def test_factors_stay_balanced_at_full_rank(orl):
    model = NMF(30)
    W = model.fit_transform(orl.images[:30, ::2, ::2].reshape(30, -1).astype("f"))
    balance = np.linalg.norm(W, axis=0) / np.linalg.norm(model.components_, axis=1)
    assert np.abs(np.log10(balance)).max() < 4


@pytest.mark.parametrize("rank", [1, 7, 70])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_products_match_numpy(rng, rank, form):
    data = rng.random((403, 37), "f") * (rng.random((403, 37)) < 0.3)
    for dense, held in (
        (data, operands.create_operand(form(data))),
        (data.T, operands.create_operand(form(data)).T),
    ):
        other = rng.random((rank, dense.shape[1]), "f")
        np.testing.assert_allclose(
            operands.multiply_factor(held, other), other @ dense.T, rtol=1e-5
        )


def test_merging_undoes_a_split(rng):
    left, right = rng.random((3, 20)), rng.random((3, 30))
    share = rng.random(20)
    split = Factors(
        np.vstack([left[:2], left[2] * share, left[2] * (1 - share) / 5]),
        np.vstack([right, 5 * right[2]]),
    )
    fit = merge_components(split, 3)
    assert len(fit.left) == 3
    np.testing.assert_allclose(fit.left.T @ fit.right, left.T @ right)


def compute_divergence(data, model, beta):
    if beta == 1:
        return kl_div(data, model).sum()
    if beta == 0:
        return (data / model - np.log(data / model) - 1).sum()
    terms = data**beta + (beta - 1) * model**beta - beta * data * (model + 1e-300) ** (beta - 1)
    return terms.sum() / (beta * (beta - 1))


@pytest.fixture
def counts(rng):
    return rng.poisson(rng.gamma(0.4, size=(150, 5)) @ rng.gamma(0.2, size=(5, 300))).astype(float)


@pytest.mark.parametrize("beta", [-1, 0, 0.5, 1, 1.5, 3])
def test_divergence_step_matches_scikit_learn(matrix, rng, beta):
    W, H = rng.random((120, 4)), rng.random((4, 70))
    options = {"solver": "mu", "beta_loss": beta, "init": "custom", "max_iter": 1, "tol": 0}
    options |= {"alpha_W": 0.01, "alpha_H": 0, "l1_ratio": 0.5}
    ours, theirs = (
        kind(4, **options).fit(matrix, W=W.copy(), H=H.copy()) for kind in (NMF, ScikitNMF)
    )
    np.testing.assert_allclose(ours.components_, theirs.components_, rtol=1e-8)


@pytest.mark.parametrize("beta", [-1, 0, 0.5, 1, 1.5, 3])
def test_divergence_is_no_higher_than_scikit_learn(matrix, beta):
    model = NMF(6, beta_loss=beta)
    loss = compute_divergence(matrix, model.inverse_transform(model.fit_transform(matrix)), beta)
    assert model.reconstruction_err_ == pytest.approx(np.sqrt(2 * loss))
    theirs = ScikitNMF(6, solver="mu", beta_loss=beta, random_state=0).fit(matrix)
    assert model.reconstruction_err_ < theirs.reconstruction_err_
    again = model.inverse_transform(model.transform(matrix))
    assert compute_divergence(matrix, again, beta) < 1.01 * loss


@pytest.mark.parametrize("beta", [0.5, 1, 1.5])
def test_sparse_counts_agree_with_dense(counts, beta):
    dense, held = (NMF(5, beta_loss=beta, tol=0, max_iter=15) for _ in range(2))
    W = held.fit_transform(sparse.csr_array(counts))
    np.testing.assert_allclose(W, dense.fit_transform(counts), atol=1e-6)
    assert held.reconstruction_err_ == pytest.approx(dense.reconstruction_err_)


def test_topics_with_penalties_match_scikit_learns(counts):
    options = {"init": "nndsvda", "beta_loss": "kullback-leibler", "solver": "mu", "max_iter": 1000}
    options |= {"alpha_W": 5e-5, "alpha_H": 5e-5, "l1_ratio": 0.5, "random_state": 1}
    ours, theirs = (kind(5, **options).fit(sparse.csr_matrix(counts)) for kind in (NMF, ScikitNMF))
    assert ours.reconstruction_err_ < 1.005 * theirs.reconstruction_err_


@pytest.mark.parametrize("beta", [0, 1, 2])
def test_zeros_of_a_custom_start_stay_zero_under_mu(matrix, rng, beta):
    W, H = (rng.random(shape) * (rng.random(shape) < 0.7) for shape in ((120, 4), (4, 70)))
    model = NMF(solver="mu", beta_loss=beta, init="custom")
    fitted = model.fit_transform(matrix, W=W, H=H)
    assert not fitted[W == 0].any() and not model.components_[H == 0].any()
    assert (fitted[W > 0] > 0).mean() > 0.8


@pytest.mark.parametrize("beta", [1, 2])
def test_convergence_warning_only_at_max_iter(matrix, beta, recwarn):
    NMF(3, beta_loss=beta).fit(matrix)
    NMF(3, beta_loss=beta, max_iter=2, tol=0).fit(matrix)
    assert not recwarn
    with pytest.warns(ConvergenceWarning, match="iterations 2 reached"):
        assert NMF(3, beta_loss=beta, max_iter=2).fit(matrix).n_iter_ == 2


def test_start_without_custom_is_ignored_with_a_warning(matrix):
    with pytest.warns(RuntimeWarning, match="are ignored"):
        model = NMF(3).fit(matrix, H=np.ones((2, 70)))
    np.testing.assert_array_equal(model.components_, NMF(3).fit(matrix).components_)


def test_l1_zeroes_no_more_components_than_scikit_learn():
    digits = load_digits().data / 16

    def outcome(kind):
        model = kind(15, alpha_W=0.001, l1_ratio=1, random_state=0)
        W, H = model.fit_transform(digits), model.components_
        cost = 0.001 * (64 * W.sum() + len(digits) * H.sum())
        return ((digits - W @ H) ** 2).sum() / 2 + cost, np.sum(W.sum(axis=0) == 0)

    assert np.less_equal(outcome(NMF), outcome(ScikitNMF)).all()


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize("noise", [0, 1e-4])
def test_nearly_exact_fit_is_scale_invariant(rng, beta, noise):
    data = rng.random((90, 4)) @ rng.random((4, 50)) + noise * rng.random((90, 50))
    errors = [
        NMF(4, beta_loss=beta, max_iter=80).fit(data * scale).reconstruction_err_
        / scale ** (beta / 2)
        for scale in 10.0 ** np.arange(-40, 41, 8)
    ]
    assert max(errors) < 1.5 * min(errors)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("beta", [0.5, 1, 2])
@pytest.mark.parametrize("form", [np.float32, sparse.csr_array])
@pytest.mark.parametrize("rank", [1, 3, 9])
@pytest.mark.parametrize("kind", ["zeros", "constant", "one value", "one row"])
def test_degenerate_matrices_are_fitted(kind, rank, form, beta):
    data = {
        "zeros": np.zeros((6, 4)),
        "constant": np.full((6, 4), 3.0),
        "one value": np.eye(6, 4, 3),
        "one row": np.arange(4.0)[None],
    }[kind]
    model = NMF(rank, beta_loss=beta)
    for W in model.fit_transform(form(data)), model.transform(form(data)):
        np.testing.assert_allclose(W @ model.components_, data, atol=0.02)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("beta", [0.5, 1])
def test_transform_ignores_unused_feature(counts, beta, form):
    counts[:, 0] = 0
    model, rows = NMF(5, beta_loss=beta).fit(counts), counts[:20].copy()
    expected = model.transform(form(rows))
    rows[3, 0] = 1
    np.testing.assert_allclose(model.transform(form(rows)), expected, atol=0.02 * expected.max())
