"""Learn the steps that place a face without landmarks, and write them into the package.

    uv run python -m training.derive_box_regression DATA

The pretrained landmarks give the right place. It takes a few minutes, and uses only the people of
LFW whom datasets.py sets aside for learning.
"""

import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from PIL import Image, ImageFilter
from sklearn.linear_model import Ridge

from facespan._core.geometry import FaceRegion, OrientedBox
from facespan.detection.box_regression import apply_offset, extract_features, refine_box
from facespan.detection.hog import HogDetector
from facespan.embedding.dlib_resnet import DlibResNet
from facespan.models.store import open_model
from training.datasets import LFW_CENTER, TRAINING_FOLDS, list_photos

STEPS, STARTS, RIDGE = 3, 6, 0.5
STRAY = np.array([0.04, 0.04, 0.07, 0.09])
"""The standard deviation of the moves that spread the starts round the detector's own place."""
USUAL_POSE = OrientedBox(LFW_CENTER[0], LFW_CENTER[1] + 7, 108)


def list_boxes(path):
    """The detector's and the landmarks'; or None."""
    box = HogDetector().refine(image := Image.open(path), USUAL_POSE)
    return box and (box, DlibResNet(open_model("dlib")).align(image, box).pose)


def move_between(pose, target):
    offset = complex(target.x - pose.x, target.y - pose.y) / np.exp(1j * np.radians(pose.angle))
    offset, turn = offset / pose.width, np.radians(target.rotate(-pose.angle).angle)
    return np.array([offset.real, offset.imag, np.log(target.width / pose.width), turn])


def generate_examples(path, box, target, steps, seed):
    """From the detector's place and from others near it, the last of them in a blurred copy."""
    rng, image, rows, moves = np.random.default_rng(seed), Image.open(path).convert("L"), [], []
    blurred = image.filter(ImageFilter.GaussianBlur(rng.uniform(1, 4)))
    sharp, soft = (FaceRegion(item, box) for item in (image, blurred))
    for number in range(STARTS):
        region = soft if number == STARTS - 1 else sharp
        pose = refine_box(region, apply_offset(box, rng.normal(0, STRAY) * bool(number)), steps)
        rows.append(extract_features(region, pose)[:, :-1])
        moves += [move := move_between(pose, target), move * (-1, 1, 1, -1)]
    return np.concatenate(rows), np.array(moves)


if __name__ == "__main__":
    paths, _, folds = list_photos(Path(sys.argv[1]), "lfw")
    paths, run, steps = paths[folds < TRAINING_FOLDS], Parallel(-1), []
    faces = [
        (path, *item)
        for path, item in zip(paths, run(map(delayed(list_boxes), paths)), strict=True)
        if item
    ]
    for step in range(STEPS):
        jobs = (
            delayed(generate_examples)(*face, steps, [step, index])
            for index, face in enumerate(faces)
        )
        rows, moves = map(np.concatenate, zip(*run(jobs), strict=True))
        print(
            f"Before step {step + 1}, the median move is",
            np.median(np.abs(moves[:: 2 * STARTS]), axis=0),
        )
        fit = Ridge(RIDGE).fit(rows, moves)
        steps.append(np.vstack([fit.coef_.T, fit.intercept_]).astype("f4"))
    np.save(files("facespan.detection") / "box_regression.npy", steps)
