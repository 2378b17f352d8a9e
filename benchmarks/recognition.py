"""Errors and speed of the recognisers, beside OpenCV's three."""

from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
from common import (
    compute_light_angles,
    generate_people,
    load_dataset,
    measure_error,
    print_table,
    resize_images,
    split_first_k,
    time_call,
)
from joblib import Parallel, delayed
from peer import embed_subject
from PIL import Image
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

import facespan
from facespan import BilateralNMF, FaceRecognizer, NearestNeighbour, make_method, protocols
from facespan._core.geometry import FaceRegion, OrientedBox
from facespan._core.planes import downsample_images
from facespan.builtin import intensity, recognizer, reranking
from facespan.builtin.edges import COARSE, FINE
from facespan.recognition.pipeline import build_pipeline
from training.datasets import TRAINING_PEOPLE


class OpenCV:
    def __init__(self, kind):
        self.kind = kind

    def fit(self, images, people):
        import cv2

        self.model = getattr(cv2.face, f"{self.kind}FaceRecognizer_create")()
        self.model.train(list(images), people.astype(np.int32))
        return self

    def predict(self, images):
        return np.array([self.model.predict(image)[0] for image in images])


def cover_probes(task, rows=slice(None), columns=slice(None), shade=20):
    probes = task[2].copy()
    probes[:, rows, columns] = shade
    return *task[:2], probes, task[3]


def load_tasks(data):
    orl, people, _ = load_dataset(data, "orl")
    yale, sitters, paths = load_dataset(data, "yaleb")
    lit, dark = compute_light_angles(paths) <= 12.5, compute_light_angles(paths) > 50.5
    five = split_first_k(orl, people, 5)
    return {
        "orl-5": five,
        "orl-2": split_first_k(orl, people, 2),
        "orl-1": split_first_k(orl, people, 1),
        "orl-eyes": cover_probes(five, slice(40, 62)),
        "orl-mouth": cover_probes(five, slice(72, 112)),
        "orl-5, left third white": cover_probes(five, columns=slice(31), shade=235),
        "orl-2, 30×40": split_first_k(resize_images(orl, (40, 30)), people, 2),
        "orl-3, 30×40, jittered": split_first_k(jitter_images(orl, seed=11), people, 3),
        "umist-5": split_first_k(*load_dataset(data, "umist")[:2], 5),
        "yaleb-dark": (yale[lit], sitters[lit], yale[dark], sitters[dark]),
        "yaleb-dark, moved 3 px": (
            yale[lit],
            sitters[lit],
            np.roll(yale[dark], 3, 2),
            sitters[dark],
        ),
    }


_ABLATED = ("orl-2", "orl-eyes", "orl-3, 30×40, jittered", "umist-5", "yaleb-dark")


class PlainSFace:
    """OpenCV's YuNet and SFace, and the nearest neighbour."""

    def fit(self, images, people):
        self.vectors, self.people = self._embed_images(images), people
        return self

    def predict(self, images):
        return self.people[(self._embed_images(images) @ self.vectors.T).argmax(axis=1)]

    def _embed_images(self, images):
        new = {key: image for image in images if (key := image.tobytes()) not in _EMBEDDED}
        _EMBEDDED.update(
            zip(new, Parallel(-1)(map(delayed(embed_subject), new.values())), strict=True)
        )
        return np.array([_EMBEDDED[image.tobytes()] for image in images])


_EMBEDDED = {}


def jitter_images(images, seed):
    """At 30×40, each moved, tilted and scaled at random, as a careless crop would be."""
    rng, results = np.random.default_rng(seed), []
    for image in images:
        center = OrientedBox(image.shape[1] / 2, image.shape[0] / 2, image.shape[1])
        pose = center.translate(*rng.normal(0, 0.035 * center.width, 2)).rotate(rng.normal(0, 5))
        region = FaceRegion(Image.fromarray(image), center)
        results.append(region.extract_view(pose, 0.93 * np.exp(rng.normal(0, 0.07)), image.shape))
    return resize_images(results, (40, 30))


def measure_errors(data):
    def generate_rows():
        for name, task in load_tasks(data).items():
            source = name.split("-")[0]
            _, people, paths = load_dataset(data, source)
            last = [*dict.fromkeys(path.parent for path in paths)][TRAINING_PEOPLE[source] :]
            rest = np.isin(task[3], people[[path.parent in last for path in paths]])
            # OpenCV does better on Yale B at half size.
            half = [resize_images(item, (96, 84)) if item.ndim == 3 else item for item in task]
            peers = (OpenCV(kind) for kind in ("Eigen", "Fisher", "LBPH"))
            results = [
                min(measure_error(peer, half if source == "yaleb" else task) for peer in peers)
            ]
            results.append(measure_error(PlainSFace(), task))
            for model in (None, "sface"):
                wrong = FaceRecognizer(model=model).fit(*task[:2]).predict(task[2]) != task[3]
                results += [100 * wrong.mean(), 100 * wrong[rest].mean()]
            yield name, *(f"{error:.1f}" for error in results)

    ours = [
        "Built-in",
        "… people not tuned on",
        "sface",
        "… people not tuned on",
    ]
    print_table(
        "Rank-1 error, %", ["Task", "OpenCV's best", "OpenCV's SFace", *ours], generate_rows()
    )


def measure_ablations(data):
    shown = {name: task for name, task in load_tasks(data).items() if name in _ABLATED}

    def isolate_part(part):
        return [(recognizer, "fuse_scores", lambda scores, quality: scores[part]), no_reranking]

    no_reranking = (recognizer, "MAX_PHOTOS", 0)
    no_discriminants = [(reranking, "_COARSE_WEIGHT", 0), (reranking, "_FINE_WEIGHTS", (0, 0))]
    variants = {
        "Built-in": [],
        "No discriminants": no_discriminants,
        "No intensity model": [
            (intensity.IntensityModel, "estimate_same_lighting", lambda self, distances: 0)
        ],
        "No reranking at all": [no_reranking],
        "Coarse gradients alone": isolate_part(COARSE.name),
        "Fine gradients alone": isolate_part(FINE.name),
        **{
            name: [(intensity, "downsample_images", item)]
            for name, item in _fit_projections(data).items()
        },
    }

    def generate_rows():
        for name, changes in variants.items():
            model = FaceRecognizer()
            with ExitStack() as stack:
                for change in changes:
                    stack.enter_context(patch.object(*change))
                results = [measure_error(model, task) for task in shown.values()]
            yield name, *(f"{error:.1f}" for error in (*results, np.mean(results)))

    print_table(
        "What each part contributes: rank-1 error, %", ["", *shown, "Mean"], generate_rows()
    )


def _fit_projections(data):
    """The papers' projections, learned on ORL's first people, for the intensity model."""
    images = load_dataset(data, "orl")[0][: 10 * TRAINING_PEOPLE["orl"]].astype("f")
    nmf = BilateralNMF((28, 24), orthogonalize=False).fit(images)
    left, right = (basis / basis.sum(axis=0) for basis in (nmf.row_basis_, nmf.column_basis_))
    # In the order of their centres, so that a shift of the grid is a shift of the face.
    left, right = (item[:, np.argsort(np.arange(len(item)) @ item)] for item in (left, right))
    basis = facespan.Modular2DPCA((7, 4), 4).fit(images).basis_.astype("f")

    def project_modular(crops, shape):
        strips = basis.T @ (crops - 128).reshape(len(crops), 7, 16, -1) / 2
        return downsample_images(strips.reshape(len(crops), 28, -1), shape).clip(-128, 255) + 128

    return {
        "Intensity through (2D)²NMF": lambda crops, shape: left.T @ crops @ right,
        "Intensity through modular 2DPCA": project_modular,
    }


def time_recognizers(data):
    orl, people, _ = load_dataset(data, "orl")
    small = split_first_k(orl, people, 5)
    large = (*generate_people(orl, 300, 10), generate_people(orl, 64, 1, seed=1)[0])

    def generate_rows():
        models = {
            "OpenCV Eigenfaces": OpenCV("Eigen"),
            "OpenCV Fisherfaces": OpenCV("Fisher"),
            "bilateral-nmf": make_method("bilateral-nmf"),
        }
        pair = {"OpenCV LBPH": OpenCV("LBPH"), "built-in": FaceRecognizer()}
        for (images, labels, probes, *_), chosen, repeats in (
            (small, models | pair, 5),
            (large, pair, 1),
        ):
            jobs = [
                job
                for model in chosen.values()
                for job in (partial(model.fit, images, labels), partial(model.predict, probes))
            ]
            seconds = np.median(
                [[time_call(job, 1)[0] for job in jobs] for _ in range(repeats)], axis=0
            )
            for name, (fit, predict) in zip(chosen, seconds.reshape(-1, 2), strict=True):
                yield name, f"{len(images):,}", fit, 1000 * predict / len(probes)

    print_table("Speed", ["Method", "Photos", "Fit, s", "Per probe, ms"], generate_rows())


def time_kernel_discriminant(data):
    images, people = generate_people(resize_images(load_dataset(data, "orl")[0], (55, 51)), 200, 7)
    train, labels, probes, _ = split_first_k(images, people, 4)
    train, probes = (part.astype("f") / 255 for part in (train, probes[:560]))
    ours = build_pipeline(facespan.Modular2DPCA((1, 3), 19), facespan.ClientSpecificDiscriminant())
    theirs = make_pipeline(KernelPCA(kernel="rbf"), LinearDiscriminantAnalysis())
    slow, _ = time_call(
        lambda: theirs.fit(train.reshape(800, -1), labels).decision_function(
            probes.reshape(560, -1)
        )
    )
    quick, _ = time_call(lambda: ours.fit(train, labels).score_clients(probes), 9)
    header = ["KernelPCA and LDA, s", "Modular 2DPCA and CSKDA, s", "Faster"]
    print_table(
        "800 images, 200 clients, 112,000 claims", header, [[slow, quick, f"{slow / quick:.1f}×"]]
    )


def measure_weighting(data):
    images, people, _ = load_dataset(data, "orl")
    sides, results = (5, 10, 20, 40, 80), []
    for train, test in protocols.random_k(people, 5, repeats=20):
        for side in sides:
            rows = BilateralNMF(side).fit(images[train]).transform(images)
            weighted = make_pipeline(facespan.FeatureWeighting(), NearestNeighbour())
            task = rows[train], people[train], rows[test], people[test]
            results.append([measure_error(model, task) for model in (NearestNeighbour(), weighted)])
    means = np.reshape(results, (20, len(sides), 2)).mean(axis=0).T
    rows = [[name, *row] for name, row in zip(("Plain", "Weighted"), means, strict=True)]
    print_table("(2D)²NMF on 20 random splits of ORL: error, %", ["d", *map(str, sides)], rows)


def search_block_grids(data):
    print("\n### Choosing the block grid")
    for name, photos in (("orl", 5), ("yaleb", 20)):
        images, people, _ = load_dataset(data, name)
        train = protocols.random_k(people, photos, repeats=1)[0].train
        verdict = facespan.search_grids(images[train], people[train]).verdict()
        print(f"\n{name}, {photos} training photos each. {verdict}")


SUITES = [
    measure_errors,
    measure_ablations,
    time_recognizers,
    time_kernel_discriminant,
    measure_weighting,
    search_block_grids,
]
