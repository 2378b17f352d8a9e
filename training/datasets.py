"""Which people are trained and tuned on, and which are held out for the benchmarks' reports."""

import re
from functools import cache

import numpy as np

from facespan.io.listing import list_dataset

TRAINING_FOLDS = 3
"""Of LFW, the people of so many first folds of the pairs. Folds share no people."""
TRAINING_PEOPLE = {"cfp": 125, "orl": 28, "yaleb": 10, "umist": 6, "faces94": 12}
"""Of the other sets, so many first people."""
LFW_CENTER = (125, 125)
LFW_BOX = (71, 78, 179, 186)
"""Where funnelling puts the subject's face."""


@cache
def read_lfw_pairs(data):
    """(fold, first path, second path, whether they are of one person)."""
    header, *rows = (line.split() for line in (data / "lfw-pairs.txt").read_text().splitlines())

    def get_path(name, number):
        return data / "lfw" / name / f"{name}_{int(number):04}.jpg"

    return [
        (
            index // (2 * int(header[1])),
            get_path(*row[:2]),
            get_path(row[-2 * (len(row) == 4)], row[-1]),
            len(row) == 3,
        )
        for index, row in enumerate(rows)
    ]


@cache
def list_photos(data, dataset):
    """Paths, people's names, and each photo's fold. From `TRAINING_FOLDS` up, it is held out."""
    paths, names = map(np.array, zip(*list_dataset(data / dataset), strict=True))
    if dataset == "lfw":
        folds = {path.parent.name: pair[0] for pair in read_lfw_pairs(data) for path in pair[1:3]}
    else:
        people = enumerate(dict.fromkeys(names))
        folds = {name: TRAINING_FOLDS * (i >= TRAINING_PEOPLE[dataset]) for i, name in people}
    return paths, names, np.array([folds[name] for name in names])


def list_split(data, dataset, held_out):
    """Paths and names."""
    paths, names, folds = list_photos(data, dataset)
    is_chosen = (folds >= TRAINING_FOLDS) == held_out
    return paths[is_chosen], names[is_chosen]


def is_profile(paths):
    """For CFP's photos."""
    return np.array([path.name.startswith("profile") for path in paths])


def parse_light_directions(paths):
    """Azimuth and elevation in degrees, from the names of Yale B's files."""
    return np.array(
        [re.search(r"A([+-]\d+)E([+-]\d+)", path.name).groups() for path in paths], float
    )


def select_subject(faces, center=LFW_CENTER):
    """Of the faces or results whose box holds `center`, the one most nearly centred on it."""
    boxes = {i: np.reshape(face.box, (2, 2)) for i, face in enumerate(faces) if face.box}
    distances = {
        index: np.linalg.norm(box.mean(axis=0) - center)
        for index, box in boxes.items()
        if (box[0] < center).all() and (center < box[1]).all()
    }
    return faces[min(distances, key=distances.get)] if distances else None
