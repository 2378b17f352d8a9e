"""Galleries of laboratory crops, and what the commands cost."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import (
    COMMAND,
    METHODS,
    cache_encodings,
    compute_light_angles,
    load_dataset,
    print_table,
    time_command,
)
from PIL import Image

from facespan import Gallery


def create_gallery(path, images, people, method="built-in"):
    gallery = Gallery(path, cropped=True, **METHODS[method])
    gallery.enroll_all(zip(images, map(str, people), strict=True))
    return gallery


def identify_labels(gallery, images):
    return np.array([int(results[0].name or -1) for results in gallery.identify_all([*images])])


def run_trial(images, people, allowed, size, photos, seed, method):
    """Percentages: strangers named, and enrolled people named rightly."""
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(people.max() + 1)[:size]
    train = np.concatenate(
        [rng.permutation(np.flatnonzero(allowed & (people == p)))[:photos] for p in chosen]
    )
    probes = rng.permutation(np.setdiff1d(np.flatnonzero(np.isin(people, chosen)), train))[:30]
    strangers = rng.permutation(np.flatnonzero(~np.isin(people, chosen)))[:60]
    with TemporaryDirectory() as directory:
        gallery = create_gallery(Path(directory) / "g", images[train], people[train], method)
        named, right = (
            identify_labels(gallery, images[strangers]) >= 0,
            identify_labels(gallery, images[probes]),
        )
    return 100 * named.mean(), 100 * np.mean(right == people[probes])


@cache_encodings()
def measure_crop_galleries(data):
    orl, yale = load_dataset(data, "orl"), load_dataset(data, "yaleb")
    sets = [
        ("ORL", *orl[:2], np.ones(400, bool), (5, 30)),
        ("Yale B", *yale[:2], compute_light_angles(yale[2]) <= 25, (10,)),
    ]
    columns = [("built-in", photos) for photos in (1, 5)]

    def generate_rows():
        for name, images, people, allowed, sizes in sets:
            for size in sizes:
                means = (
                    np.mean(
                        [run_trial(images, people, allowed, size, k, s, m) for s in range(10)], 0
                    )
                    for m, k in columns
                )
                yield name, size, *(f"{value:.1f}" for pair in means for value in pair)

    header = [
        "Crops",
        "People",
        *(
            f"{photos} each: {kind}"
            for _, photos in columns
            for kind in ("strangers named", "named rightly")
        ),
    ]
    print_table("Built-in galleries of crops, %", header, generate_rows())


def time_commands(data):
    with TemporaryDirectory() as name:
        directory, photo = Path(name), sorted((data / "faces94").glob("*/*.jpg"))[0]
        Image.open(data / "orl/s1/1.pgm").save(directory / "crop.png")
        jobs = {
            'python -c "import sklearn.base"': [sys.executable, "-c", "import sklearn.base"],
            "--help": [*COMMAND, "--help"],
            "enroll, ORL's 400 crops": [
                *COMMAND,
                "enroll",
                directory / "orl",
                data / "orl",
                "--cropped",
            ],
            "enroll, Faces94's 292 photos": [
                *COMMAND,
                "enroll",
                directory / "94",
                data / "faces94",
            ],
            "identify, one crop": [*COMMAND, "identify", directory / "orl", directory / "crop.png"],
            "identify, one small photo": [*COMMAND, "identify", directory / "94", photo],
            "identify, 400 crops": [*COMMAND, "identify", directory / "orl", data / "orl"],
            "compare": [*COMMAND, "compare", photo, photo],
            "evaluate, ORL": [*COMMAND, "evaluate", data / "orl", "--cropped"],
            "demo": [*COMMAND, "demo", "--report", directory / "demo.html"],
        }
        rows = (
            (f"`{job}`", time_command(*line, repeats=1 if "enroll" in job else 2))
            for job, line in jobs.items()
        )
        print_table("Whole processes", ["Command", "Seconds"], rows)


SUITES = [measure_crop_galleries, time_commands]
