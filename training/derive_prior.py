"""Learn the built-in recognizer's prior and thresholds, and write them into the package.

    uv run python -m training.derive_prior DATA [--samples FILE]

It needs the model sface to locate faces, and takes up to an hour on two cores. Only the people that
datasets.py sets aside for learning are used.
"""

import argparse
import json
import pickle
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import numpy as np

from training.builtin_prior.cross_validation import cross_fit
from training.builtin_prior.samples import (
    create_degraded_samples,
    create_small_samples,
    load_clean_samples,
)
from training.builtin_prior.tails import score_statistics


def save(prior):
    """The large arrays in half precision, which is finer than what they were learned to."""
    arrays = {
        f"{kind}/{key}/{field}": array.astype("f2" if field in ("projection", "axes") else "f4")
        for kind in ("spaces", "clean", "shared", "quality")
        for key, value in getattr(prior, kind).items()
        for field, array in asdict(value).items()
    }
    np.savez(files("facespan.builtin") / "priors" / "edges.npz", **arrays)


def load_samples(data, kept):
    if kept and kept.exists():
        return pickle.loads(kept.read_bytes())
    samples = load_clean_samples(data), create_degraded_samples(data) + create_small_samples(data)
    if kept:
        kept.write_bytes(pickle.dumps(samples))
    return samples


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--samples", type=Path, help="keep the samples here, for the next run")
    arguments = parser.parse_args()
    clean, degraded = load_samples(arguments.data, arguments.samples)
    prior, by_fold = cross_fit(clean, degraded)
    save(prior)
    statistics = score_statistics(by_fold, [sample for sample in clean if sample.route == "hog"])
    (files("facespan.builtin") / "priors/scores.json").write_text(json.dumps(statistics) + "\n")
