import pickle

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import facespan as fs

IMAGE_TRANSFORMERS = [
    fs.BilateralNMF(3),
    fs.BilateralNMF(3, orthogonalize=False),
    fs.SerialNMF(3),
    fs.MixedBasisNMF(2, init="bumps"),
    fs.FlatNMF(3),
    fs.Modular2DPCA((2, 2), 3),
]


@parametrize_with_checks(
    [
        *IMAGE_TRANSFORMERS,
        fs.NMF(),
        fs.NMF(solver="mu"),
        fs.Pixels(),
        fs.Eigenfaces(),
        fs.Fisherfaces(),
        fs.FeatureWeighting(),
        fs.NearestNeighbour(),
        fs.ClientSpecificDiscriminant(),
        fs.ClientSpecificDiscriminant("linear", rule="client"),
        fs.FaceRecognizer(),
    ]
)
def test_scikit_learn_check(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, the array API checks are skipped.
    check(estimator)


def test_grid_search_over_a_protocol(orl):
    images, people = orl.images[:100], orl.people[:100]
    pipeline = make_pipeline(fs.BilateralNMF(), fs.NearestNeighbour())
    grid = {"bilateralnmf__n_components": [1, 10]}
    search = GridSearchCV(pipeline, grid, cv=fs.protocols.random_k(people, 3, repeats=2))
    best = pickle.loads(pickle.dumps(search.fit(images, people).best_estimator_))
    assert best[0].n_components == 10


@pytest.fixture(params=IMAGE_TRANSFORMERS, ids=repr)
def features_of(request):
    return lambda images, **more: clone(request.param).set_params(**more).fit_transform(images)


def test_features_are_independent_of_memory_layout(features_of, orl, tmp_path):
    images = orl.images[:30, ::2, ::2].copy()
    np.save(tmp_path / "images.npy", images)
    expected = features_of(images)
    variants = [
        images.astype("f"),
        images.astype("d"),
        np.asfortranarray(images),
        np.load(tmp_path / "images.npy", mmap_mode="r"),
        list(images),
        np.repeat(images[..., None], 3, axis=3),
    ]
    for variant in variants:
        np.testing.assert_allclose(features_of(variant), expected, atol=0.01 * expected.max())
    flat = features_of(images.reshape(30, -1), image_shape=(56, 46))
    np.testing.assert_array_equal(flat, expected)
    np.testing.assert_array_equal(variants[0], images)


@pytest.mark.parametrize(
    "scale, dtype", [(1 / 255, "f"), (1e-25, "f"), (1e25, "f"), (1e-200, "d"), (1e200, "d")]
)
def test_features_scale_with_input(features_of, orl, scale, dtype):
    """NMF fixes a basis only up to near-ties, so it is distances between images that must agree."""
    images = orl.images[:30, ::2, ::2].astype(dtype)
    expected = pdist(features_of(images))
    actual = pdist(features_of(images * scale) / scale)
    np.testing.assert_allclose(actual, expected, atol=0.01 * expected.max())


def test_degenerate_images_give_finite_features(features_of, rng):
    holed = rng.random((6, 9, 7))
    holed[:, 2], holed[:, :, 4] = 0, 0
    for images in (np.zeros((4, 9, 7)), np.ones((4, 9, 7)), holed, holed[[0, 0, 0]], holed[:1]):
        for rank in (2, 7):
            assert np.isfinite(features_of(images, n_components=rank)).all()


@pytest.mark.parametrize("value, word", [(np.nan, "NaN"), (np.inf, "infinity")])
def test_invalid_values_raise(features_of, value, word):
    images = np.ones((5, 8, 8))
    images[3, 2, 1] = value
    with pytest.raises(ValueError, match=word):
        features_of(images)


@pytest.mark.parametrize("shape", [(3, 8, 9), (8, 6), (3, 8, 6, 2)])
def test_shape_error_reports_both_shapes(shape):
    model = fs.BilateralNMF(2).fit(np.ones((3, 8, 6)))
    with pytest.raises(ValueError, match=rf"\(n, 8, 6\).*{shape}"):
        model.transform(np.ones(shape))
