"""Grouping, on made-up signatures, against SciPy's average linkage."""

from unittest.mock import patch

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from facespan.library.hashing import PictureIndex
from facespan.models.store import Model
from facespan.recognition import clustering, neighbors
from facespan.recognition.calibration.model import load_calibration

SPACE = load_calibration(Model("sface")).space


def create_features(vectors):
    identities = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.pad(identities, [(0, 0), (0, 258)]).astype(np.float32)


def score_at(cosine):
    a, b = create_features(np.pad([[1, 0], [cosine, np.sqrt(1 - cosine**2)]], [(0, 0), (0, 126)]))
    return float(a @ SPACE.to_templates(b))


def cluster(rows, pictures=None, people=None, seeds=None):
    """Faces with a negative seed are new."""
    indices = np.arange(len(rows))
    columns = (indices, 0 * indices, -1 - indices)
    pictures, people, seeds = (
        default if value is None else np.array(value)
        for value, default in zip((pictures, people, seeds), columns, strict=True)
    )
    return clustering.cluster_faces(SPACE, rows, pictures, people, seeds, seeds < 0)


def run_clustering(vectors, cosine, **options):
    with (
        patch.object(clustering, "get_threshold", lambda space, count: score_at(cosine)),
        patch.object(clustering, "_SIZE_PRIOR", 0),
    ):
        return cluster(create_features(vectors), **options)


def generate_photos(people, rng, noise=0.8):
    centers = rng.normal(size=(max(people) + 1, 128))
    return centers[people] + noise * rng.normal(size=(len(people), 128))


@pytest.mark.parametrize("neighbours, floor", [(300, 1), (4, 0.9)])
def test_clustering_matches_average_linkage(rng, monkeypatch, neighbours, floor):
    monkeypatch.setattr(clustering, "_NEIGHBOR_COUNT", neighbours)
    monkeypatch.setattr(clustering, "stretch_means", lambda space, means: means)
    vectors = generate_photos(rng.integers(0, 40, 300), rng, noise=1.3)
    expected = fcluster(linkage(vectors, "average", "cosine"), 1 - 0.33, "distance")
    assert 45 < expected.max() < 200
    assert adjusted_rand_score(expected, run_clustering(vectors, 0.33)) >= floor


def test_cooccurring_faces_are_not_merged(rng):
    twins = np.tile([0, 1], 10)
    vectors = generate_photos(twins, rng) + 2 * rng.normal(size=128)
    assert len(set(run_clustering(vectors, 0.5))) == 1
    assert (
        adjusted_rand_score(twins, run_clustering(vectors, 0.5, pictures=np.arange(20) // 2)) == 1
    )
    assert adjusted_rand_score(twins, run_clustering(vectors, 0.5, people=[7, 8] + [0] * 18)) == 1


def test_single_cooccurrence_does_not_split_a_cluster(rng):
    vectors = generate_photos([0] * 40, rng) + 0.7 * generate_photos(np.arange(40) % 2, rng, 0)
    labels = run_clustering(vectors, 0.3, pictures=[0, *range(39)])
    assert sorted(np.unique(labels, return_counts=True)[1]) == [1, 39] and labels[0] != labels[1]


def test_burst_counts_as_one_observation(rng):
    """One of a person's four photos is like a stranger, however often it was taken."""
    person, other, *poses = np.eye(128)[:6]
    faces = [person + 0.6 * pose for pose in poses]
    burst = faces[0] + 0.01 * rng.normal(size=(30, 128))
    labels = run_clustering(np.array([*burst, *faces[1:], other + person / 3 + 2 * poses[0]]), 0.4)
    assert len(set(labels[:-1])) == 1 and labels[-1] != labels[0]


@pytest.mark.parametrize("strangers, groups", [(0, 1), (3000, 2)])
def test_threshold_grows_with_people_and_not_photos(rng, strangers, groups):
    others = generate_photos(np.arange(3000) % (strangers or 1), rng, 0.5)
    cosine = np.interp(
        clustering.get_threshold(SPACE, 1) + 0.15, [score_at(0), score_at(1)], [0, 1]
    )
    pair = np.pad([[1, 0], [cosine, np.sqrt(1 - cosine**2)]], [(0, 0), (0, 126)])
    rows = create_features(np.concatenate([pair, others]))
    assert len(set(cluster(rows)[:2])) == groups


def test_new_faces_join_existing_groups_without_searching_from_the_others(rng, monkeypatch):
    people = rng.integers(0, 40, 420)
    rows, query_counts, find = (
        create_features(generate_photos(people, rng)),
        [],
        clustering.find_neighbors,
    )
    seeds = np.r_[cluster(rows[:400]), -1 - np.arange(20)]
    monkeypatch.setattr(
        clustering, "find_neighbors", lambda *args: query_counts.append(len(args[1])) or find(*args)
    )
    assert adjusted_rand_score(people, cluster(rows, seeds=seeds)) == 1
    assert max(query_counts) == 20


@pytest.mark.slow
def test_approximate_neighbors_give_the_same_groups(rng, monkeypatch):
    people = np.arange(2000).repeat(20)
    monkeypatch.setattr(neighbors, "_MAX_EXACT_PAIRS", 10**8)
    monkeypatch.setattr(neighbors, "_MAX_SCANNED_PAIRS", 10**8)
    assert (
        adjusted_rand_score(people, cluster(create_features(generate_photos(people, rng, 0.7))))
        > 0.99
    )


def test_numpy_index_matches_faiss(rng, monkeypatch):
    rows = create_features(generate_photos(rng.integers(0, 40, 300), rng))
    hashes = {content: rng.bytes(128) for content in range(50)}
    expected = cluster(rows)
    monkeypatch.setattr(neighbors, "_HAS_FAISS", False)
    assert adjusted_rand_score(expected, cluster(rows)) == 1
    assert len({*cluster(rows[[0, 0]])}) == 1
    pictures = PictureIndex({})
    assert pictures.find_matches(hashes[7]) == []
    pictures.add(hashes)
    assert pictures.find_matches(hashes[7]) == [(0, 7, 0)]
