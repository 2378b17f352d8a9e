"""The scorer of embeddings, on synthetic features."""

import numpy as np
import pytest

import facespan as fs
from facespan._core.probes import InMemoryPhotos, Probe
from facespan.models.store import Model
from facespan.recognition import embedding_scorer
from facespan.recognition.calibration import tail
from facespan.recognition.calibration.model import load_calibration
from facespan.recognition.calibration.thresholds import Calibration
from facespan.recognition.embedding_encoder import EmbeddingEncoder
from facespan.recognition.embedding_scorer import EmbeddingScorer

SPACE = load_calibration(Model("sface")).space


def normalize(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def make_records(identities, conditions=0):
    records = np.zeros(len(identities), SPACE.record_type)
    features = records["features"]
    features[:, :128], features[:, 128:-2] = normalize(identities), conditions
    features[:, -2:] = SPACE.compute_hubness(normalize(identities))
    records["quality"] = 1
    return records


def make_probes(records):
    return [Probe(None, record, 1) for record in records[:, None]]


def make_scorer(records, counts, adapt=True):
    return EmbeddingScorer(SPACE, InMemoryPhotos(np.array(counts), records), adapt)


def test_direction_is_inverse_scatter_times_centered_mean(rng):
    records, probes = (make_records(rng.normal(size=(n, 128)) + 0.3) for n in (60, 5))
    means = normalize(records["features"][:, :128].astype(float).reshape(20, 3, 128).mean(axis=1))
    centered = means - means.sum(axis=0) / 21
    scatter = centered.T @ centered + embedding_scorer._RIDGE * (1 + 20 / 128) * np.eye(128)
    directions = normalize(np.linalg.solve(scatter, centered.T).T)
    expected = probes["features"][:, :128] @ directions.T / SPACE.impostor_deviation
    hubness = probes["features"][:, -2:-1] + SPACE.compute_hubness(means)[:, 0]
    expected -= hubness / SPACE.impostor_deviation
    actual = make_scorer(records, [3] * 20).score_clients(make_probes(probes))
    np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize(("client_count", "weight"), [(1, 0), (10, 0.5), (100, 1), (300, 1)])
def test_profile_credit_grows_with_the_gallery(rng, client_count, weight):
    scorer = make_scorer(make_records(rng.normal(size=(client_count, 128))), [1] * client_count)
    probes = make_records(rng.normal(size=(1, 128))).repeat(2)
    probes["features"][1, -3] = np.sqrt(SPACE.profile_credit)
    frontal, profile = scorer.score_clients(make_probes(probes))
    expected = weight * SPACE.profile_credit / SPACE.impostor_deviation
    np.testing.assert_allclose(profile - frontal, expected, atol=1e-3)


def test_pairs_claims_and_galleries_share_one_score(rng):
    records = make_records(rng.normal(size=(9, 128)), 0.03 * rng.normal(size=(9, 257)))
    first, second, *_ = probes = make_probes(records)
    encoder = EmbeddingEncoder(type("Network", (), {"model": Model("sface")}))
    alone = make_scorer(records[1:2], [1]).score_claim(first, 0)
    assert encoder.score_pair(first, second) == encoder.score_pair(second, first)
    assert encoder.score_pair(first, second) == pytest.approx(alone, abs=5e-3)
    scorer = make_scorer(records, [2, 3, 4])
    claims = [[scorer.score_claim(probe, client) for client in range(3)] for probe in probes]
    np.testing.assert_allclose(claims, scorer.score_clients(probes), atol=1e-3)


def test_left_out_photo_does_not_count(rng):
    records = make_records(rng.normal(size=(3, 128)))
    probe = make_probes(records)[2]
    actual = make_scorer(records, [3], adapt=False).score_claim(probe, 0, without=2)
    assert actual == pytest.approx(make_scorer(records[:2], [2]).score_claim(probe, 0), abs=1e-3)


def test_cohort_removes_what_all_clients_share(rng):
    shared = 0.6 * rng.normal(size=128)
    enrolled, strangers = (make_records(rng.normal(size=(n, 128)) + shared) for n in (10, 200))
    adapted, plain = (
        make_scorer(enrolled, [1] * 10, adapt).score_clients(make_probes(strangers)).mean()
        for adapt in (True, False)
    )
    assert plain > 2 and abs(adapted) < 0.4


def test_verify_reads_only_the_cohort_and_the_client(rng, monkeypatch):
    monkeypatch.setattr(embedding_scorer, "_MAX_COHORT_SIZE", 10)
    records, indices = make_records(rng.normal(size=(100, 128))), set()
    monkeypatch.setattr(
        InMemoryPhotos, "read_records", lambda _, i: indices.update(i) or records[i]
    )
    assert make_scorer(records, [1] * 100).score_claim(make_probes(records)[7], 7) > 8
    assert len(indices) == 11


@pytest.mark.parametrize("model", ["sface", "dlib"])
def test_threshold_rises_with_people_and_strictness(model):
    def get_threshold(rate, people):
        calibration = Calibration.from_statistics(load_calibration(Model(model)).statistics, people)
        return calibration.strangers.get_threshold(rate, people)

    thresholds = [[get_threshold(rate, n) for n in (1, 10, 1000)] for rate in (0.1, 0.01, 1e-4)]
    assert (np.diff(thresholds, axis=0) > 0).all() and (np.diff(thresholds, axis=1) > 0).all()


def test_unreachable_stranger_rate_is_rejected(orl, tmp_path, monkeypatch):
    tail.check_rate(1e-6, 1000), tail.check_rate(0.01, 100_000)
    with pytest.raises(fs.InputError, match="lowest that can is 2e-05"):
        tail.check_rate(1e-6, 20_000)
    gallery = fs.Gallery(tmp_path / "g", cropped=True)
    gallery.enroll_all(zip(orl.photos[:3, 0], "abc", strict=True))
    monkeypatch.setattr(tail, "RATES", np.logspace(0, -6, len(tail.RATES)))
    strict = fs.Gallery(gallery.path, stranger_rate=1e-6)
    for call in (strict.identify, lambda photo: strict.enroll("a", photo)):
        with pytest.raises(fs.InputError, match="cannot be met"):
            call(orl.photos[0, 1])
    assert (gallery.info().stranger_rate, len(gallery.photos())) == (0.01, 3)
