"""The EER and the whole curve of two million scores."""

import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import COMMAND, print_table, time_call, time_command
from sklearn.metrics import roc_curve

from facespan import metrics

_SCORE_COUNT = 2_000_000


def time_error_curves(data):
    import bob.measure
    from pyeer.eer_stats import calculate_roc, get_eer_values

    def run_bob(genuine, impostor):
        return bob.measure.eer(impostor, genuine), bob.measure.roc(impostor, genuine, 2000)

    def run_pyeer(genuine, impostor):
        return get_eer_values(*calculate_roc(genuine, impostor)[1:])

    def run_scikit_learn(genuine, impostor):
        return roc_curve(
            np.arange(_SCORE_COUNT) < len(genuine), np.concatenate([genuine, impostor])
        )

    rng = np.random.default_rng(0)
    for run in run_bob, metrics.curve:  # Neither is timed importing or compiling.
        run(rng.random(9), rng.random(9))

    def generate_rows():
        for count in (20_000, 1_000_000):
            both = rng.normal(2, 1, count), rng.normal(0, 1, _SCORE_COUNT - count)
            seconds = [
                time_call(lambda: peer(*both), 1)[0]
                for peer in (run_bob, run_pyeer, run_scikit_learn)
            ]
            ours, _ = time_call(lambda: metrics.curve(*both), 1)
            tracemalloc.start()
            metrics.curve(*both)
            peak = tracemalloc.get_traced_memory()[1] / (8 * _SCORE_COUNT)
            tracemalloc.stop()
            yield f"{count:,}", *seconds, ours, f"{min(seconds) / ours:.0f}×", f"{peak:.1f}×"

    header = [
        "Genuine",
        "bob.measure, s",
        "PyEER, s",
        "roc_curve, s",
        "facespan, s",
        "Faster",
        "Memory",
    ]
    print_table("Two million scores", header, generate_rows())


def time_score_files(data):
    import sys

    rng = np.random.default_rng(0)
    labels = np.where(rng.random(2_000_000) < 0.01, 1, -1)
    with TemporaryDirectory() as directory:
        path = Path(directory) / "scores.txt"
        np.savetxt(path, np.c_[labels, rng.normal(labels)], "%d %.8f")
        code = f"import bob.measure as m; print(m.eer(*m.load.split({str(path)!r})))"
        seconds = (
            time_command(sys.executable, "-c", code, repeats=2),
            time_command(*COMMAND, "metrics", path, repeats=2),
        )
    print_table(
        "A file of two million scores, whole process",
        ["bob.measure, s", "facespan metrics, s"],
        [seconds],
    )


SUITES = [time_error_curves, time_score_files]
