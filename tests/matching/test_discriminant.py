"""Modular 2DPCA and CSKDA against a slow, literal reading of their equations."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import facespan as fs
from facespan.recognition.pipeline import build_pipeline


@pytest.mark.parametrize("grid", [(1, 1), (2, 3), (4, 1)])
def test_modular_2dpca(rng, grid):
    images = rng.random((10, 12, 6))
    blocks = np.array(
        [[Z for band in np.vsplit(A, grid[0]) for Z in np.hsplit(band, grid[1])] for A in images]
    )
    mean = blocks.mean(axis=(0, 1))
    S = np.mean([(Z - mean) @ (Z - mean).T for image in blocks for Z in image], axis=0)
    W = np.linalg.eigh(S)[1][:, :-3:-1]
    expected = [np.concatenate([(W.T @ Z).ravel() for Z in image]) for image in blocks]
    np.testing.assert_allclose(
        abs(fs.Modular2DPCA(grid, 2).fit_transform(images)), np.abs(expected)
    )


def test_uneven_grid_drops_no_pixel(rng):
    model = fs.Modular2DPCA((3, 4), 99).fit(rng.random((5, 11, 7)))
    assert np.linalg.matrix_rank(model.transform(np.eye(77))) == 77


def compute_reference_scores(train, y, probes, rule, equalize):
    """Rows are already in the kernel's feature space."""
    M, mean, n = len(train), train.mean(0), np.bincount(y)
    P = np.array([np.sqrt(n[i] / M) * (train[y == i].mean(0) - mean) for i in range(len(n))]).T
    D, E = np.linalg.eigh(P.T @ P)
    U = P @ E[:, 1:] / np.sqrt(D[1:])
    x, z = (train - mean) @ U, (probes - mean) @ U
    columns = []
    for i in range(len(n)):
        client = x[y == i].mean(0)
        impostors = -n[i] / (M - n[i]) * client
        v = np.linalg.inv(x.T @ x / M) @ client
        v /= v @ client if equalize else 1
        by_rule = {
            "client": -abs((z - client) @ v),
            "impostor": abs((z - impostors) @ v),
            "signed": (z - (client + impostors) / 2) @ v,
        }
        columns.append(by_rule[rule])
    return np.array(columns).T


@pytest.mark.parametrize("equalize", [True, False])
@pytest.mark.parametrize("rule", ["client", "impostor", "signed"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "callable"])
def test_discriminant(rng, kernel, rule, equalize):
    y = rng.permutation(np.repeat(np.arange(4), [2, 3, 5, 6]))
    rows = rng.normal(size=(22, 8)) + 1
    laplacian = lambda a, b: np.exp(-cdist(a, b, "cityblock") / 9)  # noqa: E731
    K = {
        "linear": rows @ rows.T,
        "rbf": np.exp(-1.5 * cdist(rows, rows, "sqeuclidean") / np.median(pdist(rows[:16]) ** 2)),
        "poly": (rows @ rows.T / np.mean(np.sum(rows[:16] ** 2, axis=1)) + 1) ** 2,
        "callable": laplacian(rows, rows),
    }[kernel]
    values, vectors = np.linalg.eigh(K)
    mapped = vectors * np.sqrt(values.clip(0))
    model = fs.ClientSpecificDiscriminant(
        laplacian if kernel == "callable" else kernel, rule=rule, equalize=equalize
    )
    expected = compute_reference_scores(mapped[:16], y, mapped[16:], rule, equalize)
    np.testing.assert_allclose(
        model.fit(rows[:16], y).score_clients(rows[16:]), expected, atol=1e-6
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_scores_are_scale_invariant(rng, kernel):
    rows, y = rng.random((20, 9)), np.arange(20) % 4
    small, large = (
        fs.ClientSpecificDiscriminant(kernel).fit(rows * s, y).score_clients(rows * s)
        for s in (1e-30, 255)
    )
    np.testing.assert_allclose(small, large, atol=1e-6)


def claims(orl, train, probes, rule):
    model = build_pipeline(fs.Modular2DPCA((4, 4), 11), fs.ClientSpecificDiscriminant(rule=rule))
    scores = model.fit(orl.images[train], orl.people[train]).score_clients(orl.images[probes])
    genuine = orl.people[probes, None] == np.arange(40)
    return scores[genuine], scores[~genuine]


@pytest.mark.parametrize("rule", ["client", "impostor"])
def test_error_rates_on_orl(orl, rule):
    ((train, evaluation, test),) = fs.protocols.orl_verification(orl.people)
    threshold = fs.metrics.equal_error(*claims(orl, train, evaluation, rule)).threshold
    assert fs.metrics.error_rates(*claims(orl, train, test, rule), threshold).ter <= 0.086

    number = np.arange(400) % 10
    uneven = number < np.where(orl.people % 2, 5, 1)
    assert fs.metrics.equal_error(*claims(orl, uneven, number >= 5, rule)).hter < 0.09


def test_nearest_neighbor_scores_are_distances(rng):
    rows, probes, y = rng.random((12, 5)) + 1000, rng.random((4, 5)) + 1000, np.arange(12) % 3
    scores = fs.NearestNeighbour().fit(rows.astype("f"), y).score_clients(probes.astype("f"))
    np.testing.assert_allclose(-scores, cdist(probes, rows).reshape(4, 4, 3).min(axis=1), atol=1e-3)
