"""The photos that the priors learn from: clean ones, and groups of people photographed alike."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
from joblib import Parallel, delayed
from PIL import Image

from facespan._core.face import Face
from facespan.fitting.degradations import DEGRADATIONS, occlusion
from facespan.models.store import open_model
from facespan.recognition.factory import create_finder
from training.datasets import TRAINING_FOLDS, list_photos, parse_light_directions, select_subject

COVERS = [
    occlusion.add_mask,
    occlusion.add_sunglasses,
    occlusion.add_band,
    occlusion.add_stickers,
    occlusion.add_disguise,
]
GROUP_SIZE = 36
GROUPS = {"lfw": 1600, "orl": 70, "yaleb": 70, "umist": 20, "faces94": 70}
SMALL_GROUP_SIZE = 12
SMALL_GROUPS = {"lfw": 4000, "orl": 1600, "yaleb": 300, "faces94": 500}
"""The edge maps vary much with the degradation, so many more are seen in small groups."""
CROP_BOXES = {"orl": (5, 24, 87, 106), "yaleb": (-12, -5, 180, 190), "umist": (10, 20, 90, 100)}
"""Where the face is in the sets that are already cropped."""


@dataclass
class Sample:
    """Photos in one condition, as the encoder takes them."""

    source: str
    fold: int
    route: str
    """How the faces were cut out: "yunet", "hog", or "crop" as a user would."""
    kinds: list[str]
    names: np.ndarray
    faces: list[Face]
    clean_faces: list[Face]
    """The same photos, cut out the same way."""
    origins: np.ndarray
    """Their places in the source."""


def load_clean_samples(data):
    """For each fold of LFW, its photos through each detector."""
    folds = list_photos(data, "lfw")[2]
    jobs = [(fold, route) for fold in range(TRAINING_FOLDS) for route in ("yunet", "hog")]
    return Parallel(-1)(
        delayed(_sample)(data, "lfw", np.flatnonzero(folds == fold), route, [], 0)
        for fold, route in jobs
    )


def create_degraded_samples(data):
    rng, jobs = np.random.default_rng(0), []
    for source, count in GROUPS.items():
        for number in range(count):
            kinds = _list_degradations(DEGRADATIONS, 0.08 if source == "lfw" else 0.4, rng)
            route = rng.choice(["yunet", "hog", "crop"], p=[0.5, 0.3, 0.2])
            if source in CROP_BOXES and (source != "orl" or rng.random() < 0.6):
                route = "crop"
            chosen = _degrade_group(
                data, source, number % TRAINING_FOLDS if source == "lfw" else 0, rng
            )
            jobs.append((source, chosen, str(route), kinds, len(jobs)))
    return [*filter(None, Parallel(-1)(delayed(_sample)(data, *job) for job in jobs))]


def create_small_samples(data):
    rng, jobs = np.random.default_rng(1), []
    for source, count in SMALL_GROUPS.items():
        for number in range(count):
            chosen = _degrade_group(
                data, source, number % TRAINING_FOLDS if source == "lfw" else 0, rng
            )
            route = "hog" if source in ("orl", "faces94") and rng.random() < 0.4 else "crop"
            kinds = _list_degradations(DEGRADATIONS + 2 * COVERS, 0.05, rng)
            jobs.append((source, chosen[:SMALL_GROUP_SIZE], route, kinds, 10**4 + len(jobs)))
    return [*filter(None, Parallel(-1)(delayed(_sample)(data, *job) for job in jobs))]


def _list_degradations(choices, clean_fraction, rng):
    how_many = rng.choice(3, p=[clean_fraction, 0.8 - clean_fraction, 0.2])
    return rng.choice(choices, how_many, replace=False).tolist()


def _degrade_group(data, source, fold, rng):
    """Up to three photos of each of several people: in Yale B lit alike, in UMIST turned alike."""
    paths, names, folds = list_photos(data, source)
    allowed = folds == fold
    if source == "yaleb":
        lights = parse_light_directions(paths)
        allowed &= np.linalg.norm(lights - rng.choice(lights) * (rng.random() < 0.75), axis=1) < 22
    if source == "umist":
        allowed &= np.abs(np.arange(len(paths)) % 19 - rng.integers(1, 18)) <= 1
    by_name = defaultdict(list)
    for index in rng.permutation(np.flatnonzero(allowed)):
        by_name[names[index]].append(index)
    most = 2 if source in ("lfw", "orl") else 3
    return [index for name in rng.permutation([*by_name]) for index in by_name[name][:most]][
        :GROUP_SIZE
    ]


def _sample(data, source, chosen, route, kinds, seed):
    paths, names, folds = list_photos(data, source)
    cut = _create_cropper(route, source, np.random.default_rng(seed))
    rows = []
    for index in chosen:
        image = degraded = Image.open(paths[index]).convert("RGB")
        box = CROP_BOXES.get(source) or getattr(_detect_face(paths[index], "yunet"), "box", None)
        original = (
            (box and cut(image, box)) if route == "crop" else _detect_face(paths[index], route)
        )
        if box and original:
            for number, kind in enumerate(kinds):
                degraded = kind(degraded, box, np.random.default_rng([seed, number]))
            if face := cut(degraded, box) if kinds else original:
                rows.append((index, face, original))
    if len(rows) < 9:
        return None
    origins, faces, originals = zip(*rows, strict=True)
    return Sample(
        source,
        folds[chosen[0]],
        route,
        [kind.__name__ for kind in kinds],
        names[[*origins]],
        [Face(face.box, face.crop) for face in faces],
        [Face(face.box, face.crop) for face in originals],
        np.array(origins),
    )


def _create_finder(route):
    return create_finder(open_model("sface") if route == "yunet" else None, min_face=70)


@cache
def _detect_face(path, route):
    faces = _create_finder(route).find_faces(path)
    return select_subject(faces, np.divide(Image.open(path).size, 2))


def _create_cropper(route, source, rng):
    """A function from a photo and the box of its face to that face, as `route` gives it."""
    finder = _create_finder(route)
    width, tallness, rise = rng.uniform([0.8, 1, -0.05], [1.35, 1.35, 0.15])
    side, mode = rng.choice([30, 46, 64, 92, 92, 168]), rng.choice(["L", "L", "RGB"])

    def cut(image, box):
        center, size = np.reshape(box, (2, 2)).mean(axis=0), box[2] - box[0]
        if route != "crop":
            return select_subject(finder.find_faces(image), center)
        if source not in CROP_BOXES:
            center, half = center - (0, rise * size), size * width / 2 * np.array([1, tallness])
            image = image.crop((*(center - half), *(center + half)))
            image = image.resize((side, round(side * tallness)), Image.BILINEAR).convert(mode)
        return create_finder(None).from_crop(image)

    return cut
