"""(2D)²NMF beside scikit-learn's NMF of the same lines."""

import warnings

import numpy as np
from common import load_dataset, print_table, split_first_k, time_call, time_command
from matplotlib.figure import Figure
from matrices import load_photos
from scipy.optimize import nnls
from sklearn.datasets import load_digits
from sklearn.decomposition import NMF as ScikitNMF

from facespan import BilateralNMF
from facespan.decomposition.solvers.lines import get_sample_size

warnings.filterwarnings("ignore", "Maximum number of iterations")


def extract_lines(images):
    columns = images.transpose(0, 2, 1).reshape(-1, images.shape[1])
    return np.ascontiguousarray(columns), images.reshape(-1, images.shape[2])


def compute_residual(lines, basis):
    """The relative residual of SciPy's exact non-negative least squares, over every line."""
    q, r = np.linalg.qr(basis.astype(float))
    inside = lines.astype(float) @ q
    outside = np.sum(lines.astype(float) ** 2) - np.sum(inside**2)
    total = outside + sum(nnls(r, line, maxiter=2000)[1] ** 2 for line in inside)
    return np.sqrt(total) / np.linalg.norm(lines.astype(float))


def load_image_sets(data):
    """† marks the sets that nothing was tuned on. The last two are not smooth."""
    yale = load_dataset(data, "yaleb")[0]
    sets = {
        "ORL": split_first_k(*load_dataset(data, "orl")[:2], 5)[0],
        "Yale B": yale[1::4],
        "UMIST †": load_dataset(data, "umist")[0],
        "LFW †": load_photos(data / "lfw", (96, 96))[::20],
        "Digits †": load_digits().images,
        "Yale B's edges †": np.abs(np.diff(yale[::4, ::2, ::2].astype("f"), axis=2)),
    }
    return {name: (images / images.max()).astype("f") for name, images in sets.items()}


def compare_bilateral(data):
    def fit_peer(matrices, rank):
        return [ScikitNMF(rank, random_state=0).fit(m).components_.T for m in matrices]

    def compute_error(matrices, bases):
        return np.mean([*map(compute_residual, matrices, bases)])

    def generate_rows():
        rng = np.random.default_rng(0)
        for name, images in load_image_sets(data).items():
            matrices, rank = extract_lines(images), min(20, images.shape[1] // 2)
            ours = BilateralNMF(rank, orthogonalize=False).fit(images)
            sizes = [get_sample_size(len(m), rank) for m in matrices]
            samples = [rng.permutation(m)[:size] for m, size in zip(matrices, sizes, strict=True)]
            slow, on_all = time_call(lambda: fit_peer(matrices, rank), 1)
            sampled, on_sample = time_call(lambda: fit_peer(samples, rank), 1)
            fast, _ = time_call(lambda: ours.fit(images), 1)
            reached = compute_error(matrices, (ours.row_basis_, ours.column_basis_))
            cells = [
                (f"{seconds / fast:.1f}×", f"{reached / compute_error(matrices, bases) - 1:+.1%}")
                for seconds, bases in ((slow, on_all), (sampled, on_sample))
            ]
            yield name, rank, fast, *cells[0], *cells[1]

    peers = ["Faster than on all lines", "Our error", "Faster than on a sample", "Our error"]
    print_table(
        "(2D)²NMF beside scikit-learn", ["Images", "d", "facespan, s", *peers], generate_rows()
    )
    plot_error_against_time(load_image_sets(data)["ORL"])
    time_first_call()


def plot_error_against_time(images):
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    ax, matrices = figure.subplots(), extract_lines(images)

    def fit_ours(steps):
        model = BilateralNMF(20, orthogonalize=False, max_iter=steps).fit(images)
        return model.row_basis_, model.column_basis_

    def fit_peer(steps):
        return [
            ScikitNMF(20, max_iter=steps, random_state=0).fit(m).components_.T for m in matrices
        ]

    for name, fit, steps in (
        ("facespan", fit_ours, (1, 3, 10, 200)),
        ("scikit-learn", fit_peer, (2, 5, 15, 50, 200)),
    ):
        runs = [time_call(lambda: fit(count), 1) for count in steps]
        errors = [100 * np.mean([*map(compute_residual, matrices, bases)]) for _, bases in runs]
        ax.plot([seconds for seconds, _ in runs], errors, "o-", label=name)
    ax.set(xscale="log", xlabel="Seconds for both bases", ylabel="Residual, % of the data's norm")
    ax.set_title("ORL, d = 20; the last point of each is its default")
    ax.legend()
    figure.savefig("error-against-time.png", dpi=110)


def time_first_call():
    import sys
    from tempfile import TemporaryDirectory

    code = "import facespan, numpy; m = facespan.BilateralNMF()"
    fit = code + "; m.fit(numpy.ones((9, 40, 40), 'f'))"
    with TemporaryDirectory() as cache:
        python = ["env", f"NUMBA_CACHE_DIR={cache}", sys.executable, "-c"]
        base, cold, warm = (
            time_command(*python, code),
            time_command(*python, fit, repeats=1),
            time_command(*python, fit),
        )
    print_table(
        "The first fit in a process, extra seconds",
        ["After install", "Later"],
        [[cold - base, warm - base]],
    )


SUITES = [compare_bilateral]
