import numpy as np
import pytest

import facespan as fs
from facespan._core import planes
from facespan._core.pixels import resize_image
from facespan.builtin.intensity import IntensityModel
from facespan.recognition.methods import METHODS


@pytest.fixture(scope="module")
def model(orl):
    return fs.FaceRecognizer().fit(*orl.train)


@pytest.mark.parametrize("k, most", [(1, 0.11), (2, 0.03), (5, 0.01)])
def test_errors_on_orl(orl, k, most):
    ((train, test),) = fs.protocols.first_k(orl.people, k)
    model = fs.FaceRecognizer().fit(orl.images[train], orl.people[train])
    assert 1 - model.score(orl.images[test], orl.people[test]) <= most


@pytest.mark.parametrize(
    "cover, shade", [(np.s_[:, 40:62], 20), (np.s_[:, 72:], 20), (np.s_[:, :, :30], 230)]
)
def test_covered_faces(model, orl, cover, shade):
    probes = orl.test[0].copy()
    probes[cover] = shade
    assert model.score(probes, orl.test[1]) >= 0.95


def test_side_light(model, orl):
    shadow = 0.08 + 0.92 / (1 + np.exp((np.arange(92) - 50) / 4))
    assert model.score((orl.test[0] * shadow).astype(np.uint8), orl.test[1]) >= 0.97


def test_small_crops(orl):
    train, probes = (
        np.stack([resize_image(x, (40, 30)) for x in part[0]]) for part in (orl.train, orl.test)
    )
    assert fs.FaceRecognizer().fit(train, orl.train[1]).score(probes, orl.test[1]) >= 0.98


def test_scores_are_independent_of_pixel_range(model, orl):
    probes = orl.test[0][::20]
    variants = [
        probes / 255,
        probes.astype("f"),
        probes.astype("u2") * 257,
        probes.astype(int),
        probes.astype("i2"),
        np.stack([probes] * 3, -1),
    ]
    for variant in variants:
        np.testing.assert_array_equal(model.score_clients(variant), model.score_clients(probes))


def test_score_is_independent_of_batch(model, orl):
    alone = model.score_clients(orl.test[0][7:8])
    np.testing.assert_allclose(model.score_clients(orl.test[0][:40])[7:8], alone, atol=1e-9)


def test_in_a_tiny_gallery_a_score_does_not_depend_on_the_others(orl):
    one = fs.FaceRecognizer().fit(orl.photos[0, :3], [7] * 3)
    two = fs.FaceRecognizer().fit(np.concatenate(orl.photos[:2, :3]), [7] * 3 + [9] * 3)
    probes = orl.photos[:3, 6]
    np.testing.assert_allclose(
        one.score_clients(probes), two.score_clients(probes)[:, :1], atol=1e-3
    )
    assert two.predict(probes[:2]).tolist() == [7, 9]
    assert np.sign(two.decision_function(probes[:2])).tolist() == [-1, 1]


def test_scores_change_smoothly_with_gallery_size(orl):
    def scores(people):
        model = fs.FaceRecognizer().fit(orl.photos[:people, 0], np.arange(people))
        return model.score_clients(orl.photos[[0, 30, 31, 32], 5])[:, 0]

    steps = np.abs(np.diff([scores(people) for people in range(1, 14)], axis=0))
    assert 0 < steps.mean(axis=1).max() < 1


def test_unadapted_score_is_independent_of_other_clients(orl):
    few, many = (
        fs.FaceRecognizer(adapt=False).fit(orl.photos[:people, 0], np.arange(people))
        for people in (2, 20)
    )
    probes = orl.photos[:3, 6]
    np.testing.assert_allclose(
        few.score_clients(probes), many.score_clients(probes)[:, :2], atol=1e-3
    )


def test_estimator_accepts_face_objects(portrait):
    enrolled, probes = (
        [fs.find_faces(portrait(person, n))[0] for person in (1, 4, 6)] for n in (0, 3)
    )
    assert fs.FaceRecognizer().fit(enrolled, [*"abc"]).predict(probes).tolist() == [*"abc"]


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.slow
def test_named_method_accuracy(orl, name):
    method = fs.make_method(name).fit(orl.train[0][:40], orl.train[1][:40])
    assert fs.metrics.rank_k(method.score_clients(orl.test[0][:40]), orl.test[1][:40]) > 0.75


def test_reranking_raises_no_score_and_reduces_errors(orl, monkeypatch):
    first = np.arange(400) % 10 == 0
    model = fs.FaceRecognizer().fit(orl.images[first], orl.people[first])
    probes, truth = orl.images[~first][::2].copy(), orl.people[~first][::2]
    probes[:, 40:62] = 20
    after = model.score_clients(probes)
    monkeypatch.setitem(vars(model.scorer_), "_reranker", None)
    before, rows = model.score_clients(probes), np.arange(len(probes))
    assert (after <= before).all()
    np.testing.assert_array_equal(after.max(axis=1), before[rows, after.argmax(axis=1)])
    assert (after.argmax(axis=1) == truth).sum() > (before.argmax(axis=1) == truth).sum()


def test_intensity_is_used_only_in_the_same_lighting(orl):
    crops, counts = orl.photos[:10, :4].reshape(-1, 112, 92), np.full(10, 4)
    steady = IntensityModel.fit(crops, counts, np.arange(40))
    lit, dim = (steady.compute_distances(orl.photos[:10, 5] // darker) for darker in (1, 3))
    assert (
        steady.estimate_same_lighting(dim).max()
        < 0.05
        < 0.2
        < np.median(steady.estimate_same_lighting(lit))
    )
    flickering = crops // np.tile([1, 2, 1, 3], 10)[:, None, None]
    assert IntensityModel.fit(flickering, counts, np.arange(40)).reliability < 0.01


def test_gradients_are_interpolated_between_directions(rng):
    down, across = rng.integers(-9, 10, (2, 1, *planes.SHAPE)).astype("f")
    strength = np.hypot(down, across)
    away = np.angle((across + 1j * down) * np.exp(-1j * np.pi / 4 * np.arange(8))[:, None, None])
    expected = strength * np.maximum(1 - np.abs(away) / (np.pi / 4), 0)
    actual = planes._split_by_direction(strength, down, across)[0]
    assert actual.min() >= 0
    np.testing.assert_allclose(actual, expected, atol=1e-3)
