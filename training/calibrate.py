"""Make a shipped calibration, with the code behind `facespan calibrate`.

    uv run python -m training.calibrate DATA MODEL

It takes a few minutes on two cores, and uses only the training people of LFW and CFP. The result
holds means, covariances, centroids and quantiles, and nothing about any one person.

SFace's candidate whitenings nearly tie, and the less regularized one names more of Faces94's
strangers. So run the benchmark `measure_degraded` before shipping a new calibration.
"""

import sys
from dataclasses import replace
from pathlib import Path

from facespan.fitting.calibration import fit_calibration
from facespan.fitting.samples import LabeledPhoto, collect_samples
from facespan.models.store import open_model
from facespan.recognition.calibration.model import get_calibration_path, save_calibration
from facespan.recognition.factory import create_finder
from training.datasets import is_profile, list_split


def list_training_photos(data):
    for index, dataset in enumerate(("lfw", "cfp")):
        paths, names = list_split(data, dataset, held_out=False)
        for path, name, profile in zip(paths, names, is_profile(paths), strict=True):
            yield LabeledPhoto(path, name, index, profile)


if __name__ == "__main__":
    model, photos = open_model(sys.argv[2]), [*list_training_photos(Path(sys.argv[1]))]
    finder = replace(create_finder(model), keeps_pictures=False)
    samples = collect_samples(photos, finder, finder.aligner)
    save_calibration(get_calibration_path(model), fit_calibration(samples, model.spec.is_euclidean))
