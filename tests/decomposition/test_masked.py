"""NMF with missing values and weights, and choosing its rank."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import kl_div

import facespan as fs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def planted(rng):
    return rng.exponential(size=(90, 4)) @ rng.exponential(size=(4, 70))


@pytest.fixture
def mask(rng, planted):
    return rng.random(planted.shape) > 0.3


def complete_matrix(X, mask=None, **parameters):
    model = fs.NMF(4, **parameters)
    return model.fit_transform(X, mask=mask) @ model.components_


@pytest.mark.parametrize("beta", [2, 1, 0, 1.5])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_hidden_entries_of_a_low_rank_matrix_are_recovered(planted, mask, beta, layout):
    completed = complete_matrix(layout(planted * mask), layout(mask), beta_loss=beta)
    assert np.linalg.norm((completed - planted)[~mask]) < 0.04 * np.linalg.norm(planted[~mask])


def test_mostly_hidden_sparse_matrix_is_recovered(rng):
    X = rng.exponential(size=(400, 4)) @ rng.exponential(size=(4, 300))
    mask = rng.random(X.shape) < 0.1
    completed = complete_matrix(sparse.csr_array(X * mask), sparse.csr_array(mask))
    assert np.linalg.norm(completed - X) < 0.05 * np.linalg.norm(X)


def test_hidden_values_have_no_effect_and_inputs_are_unchanged(planted, mask):
    expected = complete_matrix(planted, mask)
    for hidden in (np.nan, -np.inf, 1e30):
        X = np.where(mask, planted, hidden)
        X.flags.writeable = mask.flags.writeable = False
        np.testing.assert_array_equal(complete_matrix(X, mask), expected)
        np.testing.assert_array_equal(complete_matrix(np.ma.array(X, mask=~mask)), expected)
    np.testing.assert_array_equal(complete_matrix(sparse.csr_array(planted), mask), expected)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_transform_is_weighted_least_squares(planted, mask, rng, layout):
    X, weights = planted + rng.random(planted.shape), mask * rng.uniform(0.1, 10, mask.shape)
    weights[0] = 0
    model = fs.NMF(4).fit(X)
    basis = model.components_.T
    expected = [
        nnls(basis * w[:, None] ** 0.5, x * w**0.5)[0] for x, w in zip(X, weights, strict=True)
    ]
    actual = model.transform(X, mask=layout(weights))
    np.testing.assert_allclose(actual, expected, atol=0.005 * np.max(expected))


@pytest.mark.parametrize("beta", [2, 1])
def test_reported_error_is_the_weighted_loss(planted, mask, rng, beta):
    X, weights = rng.poisson(planted).astype(float), mask * rng.uniform(0.5, 2, mask.shape)
    model = fs.NMF(3, beta_loss=beta)
    fitted = model.fit_transform(X, mask=weights) @ model.components_
    losses = (X - fitted) ** 2 if beta == 2 else 2 * kl_div(X, fitted)
    assert model.reconstruction_err_ == pytest.approx(np.sum(weights * losses) ** 0.5, rel=1e-4)


def test_penalized_fit_with_a_full_mask_matches_the_plain_fit(planted):
    plain, masked = (fs.NMF(4, alpha_W=0.05, l1_ratio=0.5, tol=1e-6) for _ in range(2))
    plain.fit(planted), masked.fit(planted, mask=np.ones(planted.shape))
    assert masked.reconstruction_err_ == pytest.approx(plain.reconstruction_err_, rel=0.03)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_hidden_rows_and_extreme_scales_give_finite_results(planted, mask, scale):
    mask[3], mask[:, 5] = False, False
    completed = complete_matrix(np.float32(scale * planted), mask)
    assert completed.dtype == np.float32 and np.isfinite(completed).all()
    assert np.abs(completed / scale - planted)[mask].mean() < 0.02 * planted.mean()


def test_invalid_input_is_rejected(planted, mask):
    for X, given, message in [
        (np.where(mask, planted, np.nan), None, "NaN"),
        (np.where(mask, planted, np.nan), ~mask, "NaN"),
        (planted, mask[:-1], "shape"),
        (planted, mask[0], "shape"),
        (planted, mask - 0.5, "weights"),
        (planted, mask & False, "observed"),
        (planted, sparse.csr_array(mask.shape), "observed"),
    ]:
        with pytest.raises(ValueError, match=message):
            fs.NMF(2).fit(X, mask=given)


@pytest.mark.parametrize("beta", [2, 1])
@pytest.mark.slow
def test_mask_on_a_device_without_float64(planted, mask, beta):
    xp = pytest.importorskip("array_api_strict")
    device = xp.Device("no_float64")
    X, weights = (xp.asarray(a, device=device) for a in (np.float32(planted), mask))
    model = fs.NMF(4, beta_loss=beta).fit(X, mask=weights)
    completed = model.transform(X, mask=weights) @ model.components_
    assert completed.device == device
    assert float(xp.mean(xp.abs(completed - X))) < 0.03 * planted.mean()


@pytest.mark.parametrize("has_holes", [False, True])
def test_select_rank_finds_the_planted_rank(planted, mask, rng, has_holes):
    X = (planted + rng.normal(0, 0.2 * planted.std(), planted.shape)).clip(0)
    selection = fs.select_rank(
        X, [8, *range(2, 7)], mask=sparse.csr_array(mask) if has_holes else None
    )
    assert selection.best_rank == 4
    assert (np.diff(selection.training_errors) < 0).all()
    ax = selection.plot(Figure().subplots())
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [selection.ranks, selection.errors])


@pytest.mark.parametrize("name", ["BilateralNMF", "SerialNMF", "MixedBasisNMF"])
@pytest.mark.slow
def test_bilateral_features_ignore_a_masked_cover(orl, name):
    (enrolled, labels), (probes, truth) = orl.train, orl.test
    covered, mask = probes.copy(), np.ones((112, 92), bool)
    covered[:, 40:62], mask[40:62] = 20, False
    model = getattr(fs, name)(20).fit(enrolled)
    matcher = fs.NearestNeighbour().fit(model.transform(enrolled), labels)
    assert matcher.score(model.transform(covered), truth) < 0.7
    assert matcher.score(model.transform(covered, mask=mask), truth) > 0.84
    np.testing.assert_allclose(
        model.transform(probes, mask=mask | True), model.transform(probes), atol=0.1
    )


def test_bilateral_fit_ignores_hidden_pixels(orl, rng):
    images = orl.images[::4].astype("f")
    is_hidden = rng.random(images.shape) < 0.3
    plain, masked = fs.BilateralNMF(10).fit(images), fs.BilateralNMF(10)
    features = masked.fit_transform(np.ma.masked_invalid(np.where(is_hidden, np.nan, images)))
    errors = [
        np.linalg.norm(model.inverse_transform(rows) - images)
        for model, rows in ((masked, features), (plain, plain.transform(images)))
    ]
    assert errors[0] < 1.05 * errors[1]
