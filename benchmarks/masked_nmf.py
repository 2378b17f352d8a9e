"""NMF with hidden entries: beside TensorLy, for choosing a rank, and for covered faces."""

import warnings

import numpy as np
from common import print_table, time_call
from matrices import list_cases
from recognition import load_tasks

from facespan import NMF, BilateralNMF, NearestNeighbour, select_rank

warnings.filterwarnings("ignore", "Maximum number of iterations")

CASES = [("Medulloblastoma", 5), ("A flower's photo", 10), ("Digits", 10)]
"""Small ones, since TensorLy takes minutes on faces."""
RUNS = 3


def complete_with_ours(matrix, rank, mask):
    model = NMF(rank)
    return model.fit_transform(matrix, mask=mask), model.components_


def complete_with_tensorly(matrix, rank, mask):
    from tensorly.decomposition import non_negative_parafac

    weights, (left, right) = non_negative_parafac(
        matrix, rank, mask=mask.astype("f"), random_state=0
    )
    return left * weights, right.T


def compare_masked_nmf(data):
    def compare_case(case):
        mask = np.random.default_rng(0).random(case.matrix.shape) >= 0.3
        observed, solvers = case.matrix * mask, (complete_with_tensorly, complete_with_ours)
        complete_with_ours(observed, case.rank, mask)
        runs = [
            [time_call(lambda: solve(observed, case.rank, mask), 1) for solve in solvers]
            for _ in range(RUNS)
        ]
        slow, fast = np.median([[seconds for seconds, _ in run] for run in runs], axis=0)
        theirs, ours = (np.linalg.norm((case.matrix - w @ h)[~mask]) for _, (w, h) in runs[0])
        return case.title, case.rank, slow, fast, f"{slow / fast:.1f}×", f"{ours / theirs - 1:+.1%}"

    header = [
        "Matrix",
        "Rank",
        "TensorLy, s",
        "facespan, s",
        "Faster",
        "Our error on hidden entries",
    ]
    print_table(
        "30% of the entries hidden, float32", header, map(compare_case, list_cases(data, CASES))
    )


def select_planted_ranks(data):
    """The noise is Gaussian, as a multiple of the deviation of the noiseless entries."""

    def measure_setting(shape, rank, noise):
        selected = []
        for seed in range(10, 15):
            rng = np.random.default_rng(seed)
            clean = rng.exponential(size=(shape[0], rank)) @ rng.exponential(size=(rank, shape[1]))
            noisy = (clean + rng.normal(0, noise * clean.std(), shape)).clip(0)
            selected.append(select_rank(noisy, range(max(1, rank - 4), rank + 6)).best_rank)
        return "×".join(map(str, shape)), rank, noise, ", ".join(map(str, selected))

    settings = [((100, 60), 3), ((300, 200), 8), ((500, 400), 20)]
    rows = (measure_setting(*setting, noise) for setting in settings for noise in (0.05, 0.2, 0.5))
    print_table(
        "`select_rank` on five matrices each", ["Shape", "Planted", "Noise", "Selected"], rows
    )


def measure_masked_faces(data):
    def measure_task(name, rows, columns):
        enrolled, labels, probes, truth = all_tasks[name]
        (mask := np.ones(probes.shape[1:], bool))[rows, columns] = False
        model = BilateralNMF(20).fit(enrolled)
        matcher = NearestNeighbour().fit(model.transform(enrolled), labels)
        features = model.transform(probes), model.transform(probes, mask=mask)
        return name, *(f"{100 * np.mean(matcher.predict(f) != truth):.1f}" for f in features)

    all_tasks, whole = load_tasks(data), slice(None)
    covers = [
        ("orl-5", slice(0), whole),
        ("orl-eyes", slice(40, 62), whole),
        ("orl-mouth", slice(72, 112), whole),
        ("orl-5, left third white", whole, slice(31)),
    ]
    header = ["Task", "Without a mask", "With the cover masked"]
    print_table(
        "(2D)²NMF, d = 20: rank-1 error, %", header, (measure_task(*cover) for cover in covers)
    )


SUITES = [compare_masked_nmf, select_planted_ranks, measure_masked_faces]
