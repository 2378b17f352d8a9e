"""`NMF` beside its peers, on real matrices of the same type, with as many runs on each side."""

import warnings

import numpy as np
from common import print_table, time_call
from matrices import list_cases
from scipy import sparse
from scipy.special import kl_div
from sklearn.decomposition import NMF as ScikitNMF
from sklearn.decomposition import MiniBatchNMF

from facespan import NMF

warnings.filterwarnings("ignore", "Maximum number of iterations")

RUNS = 3
LEAST_SQUARES = [
    ("ORL", 40),
    ("Yale B", 50),
    ("Digits", 15),
    ("Reuters counts", 20),
    ("Reuters TF-IDF", 50),
    ("Odd articles, counts", 40),
    ("Odd articles, TF-IDF", 15),
    ("UMIST", 20),
    ("Faces94", 30),
    ("LFW", 50),
    ("Indian Pines", 12),
    ("A flower's photo", 30),
    ("Medulloblastoma", 5),
]
KULLBACK_LEIBLER = [
    ("Reuters counts", 20),
    ("Odd articles, counts", 40),
    ("Digits", 15),
    ("UMIST", 20),
    ("Faces94", 30),
    ("A flower's photo", 30),
]


def compute_error(matrix, left, right, beta):
    """The residual's norm or the Kullback-Leibler divergence, in float64 and by neither side."""
    left, right = np.asarray(left, float), np.asarray(right, float)
    if not sparse.issparse(matrix):
        model = left @ right
        terms = (matrix - model) ** 2 if beta == 2 else kl_div(matrix, model.clip(1e-15))
        return terms.sum() ** (1 / beta)
    stored = matrix.tocoo()
    values, model = stored.data.astype(float), np.vecdot(left[stored.row], right.T[stored.col])
    if beta == 2:
        return np.sqrt(values @ (values - 2 * model) + np.sum(left.T @ left * (right @ right.T)))
    return (kl_div(values, model.clip(1e-15)) - model).sum() + left.sum(0) @ right.sum(1)


def measure_fit(kind, case, beta, runs=RUNS, **options):
    """The median time and the median error, over as many seeds; and the last run's steps."""
    times, errors = [], []
    for seed in range(runs):
        model = kind(case.rank, beta_loss=beta, random_state=seed, **options)
        seconds, left = time_call(lambda: model.fit_transform(case.matrix), 1)
        times.append(seconds)
        errors.append(compute_error(case.matrix, left, model.components_, beta))
    return np.median(times), np.median(errors), model.n_iter_


def time_to_reach(goal, case, beta, **options):
    """Our time with the fewest steps that reach the goal, if a short fit does."""
    for steps in (1, 2, 4, 8, 12, 16, 24, 32):
        seconds, error, _ = measure_fit(NMF, case, beta, max_iter=steps, **options)
        if error <= goal:
            return seconds
    return None


def compare(title, chosen, beta, **options):
    ratios = {}

    def generate_rows():
        for case in chosen:
            for kind in NMF, ScikitNMF:  # So that neither is timed compiling or importing.
                kind(case.rank, beta_loss=beta, max_iter=12 if kind is NMF else 1, **options).fit(
                    case.matrix
                )
            slow, goal, steps = measure_fit(ScikitNMF, case, beta, **options)
            fast, error, _ = measure_fit(NMF, case, beta, **options)
            reach = time_to_reach(goal, case, beta, **options) or fast if error <= goal else None
            ratios[case.title, case.rank] = slow / fast
            yield (
                case.title,
                case.rank,
                slow,
                steps,
                fast,
                f"{slow / fast:.1f}×",
                f"{error / goal - 1:+.3%}",
                f"{slow / reach:.1f}×" if reach else "not reached",
            )

    header = [
        "Matrix",
        "Rank",
        "scikit-learn, s",
        "Its steps",
        "facespan, s",
        "Faster",
        "Our error",
    ]
    print_table(title, [*header, "Faster to its error"], generate_rows())
    for subset, marker in (("all", ""), ("those marked †", "†")):
        mean = np.exp(
            np.mean([np.log(ratio) for (name, _), ratio in ratios.items() if marker in name])
        )
        print(f"\nGeometric mean of {subset}: {mean:.1f}×")


def compare_least_squares(data):
    compare("Least squares at default settings, float32", list_cases(data, LEAST_SQUARES), 2)


def compare_float64(data):
    chosen = list_cases(data, [LEAST_SQUARES[index] for index in (2, 6, 7)])
    wide = [case._replace(matrix=case.matrix.astype(float)) for case in chosen]
    compare("Least squares at default settings, float64", wide, 2)


def compare_kullback_leibler(data):
    title = "Kullback-Leibler at default settings, float32"
    compare(title, list_cases(data, KULLBACK_LEIBLER), 1, solver="mu")


class TensorLy:
    """Its accelerated HALS, behind scikit-learn's names. It takes dense matrices only."""

    def __init__(self, rank, beta_loss, random_state, max_iter, tol):
        self.n_iter_ = max_iter
        self._options = {"rank": rank, "random_state": random_state, "tol": tol, "init": "random"}

    def fit_transform(self, matrix):
        from tensorly.decomposition import non_negative_parafac_hals

        dense = matrix.toarray() if sparse.issparse(matrix) else matrix
        fit = non_negative_parafac_hals(dense, n_iter_max=self.n_iter_, **self._options)
        self.components_ = fit.factors[1].T
        return fit.factors[0] * fit.weights


def compare_other_solvers(data):
    """Each gets twice as many steps until it reaches our error, or has had ten times our time."""

    def measure_slowdown(kind, case, ours, goal, **options):
        for steps in 2 ** np.arange(1, 14):
            seconds, error, _ = measure_fit(kind, case, 2, 1, max_iter=int(steps), tol=0, **options)
            if error <= goal:
                return f"{seconds / ours:.1f}×"
            if seconds > 10 * ours:
                break
        return f"> {seconds / ours:.0f}×"

    def generate_rows():
        for case in list_cases(data, [LEAST_SQUARES[index] for index in (2, 6, 7, 10, 12)]):
            measure_fit(NMF, case, 2, 1)
            ours = case, *measure_fit(NMF, case, 2, 1)[:2]
            yield (
                case.title,
                measure_slowdown(ScikitNMF, *ours),
                measure_slowdown(ScikitNMF, *ours, solver="mu"),
                measure_slowdown(MiniBatchNMF, *ours, max_no_improvement=None),
                measure_slowdown(TensorLy, *ours),
            )

    header = ["Matrix", "scikit-learn cd", "scikit-learn mu", "MiniBatchNMF", "TensorLy"]
    print_table("Time to reach our error, as a multiple of our time", header, generate_rows())


SUITES = [compare_least_squares, compare_float64, compare_kullback_leibler, compare_other_solvers]
