"""Embeddings in a user's own database, other networks, searches by vector, and `anonymize`."""

import csv
import logging
import os
import subprocess
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import (
    cache_encodings,
    create_method_finder,
    find_subjects,
    list_held_out,
    print_table,
    time_call,
)
from everyday import draw_galleries, identify_faces
from PIL import Image
from scipy.spatial.distance import cdist

import facespan
from facespan.fitting.space import split_scores
from facespan.models.registry import EDGEFACE, SFACE
from facespan.models.store import get_models_directory
from facespan.recognition.faces import Embedder
from training.datasets import is_profile, list_split

DATASETS = {"lfw": "LFW", "cfp": "CFP, frontal"}


def list_frontal_faces(data, dataset):
    """Held-out faces and their names. A face that was not found is None."""
    paths, names = list_held_out(data, dataset)
    return find_subjects(data, dataset, "sface")[~is_profile(paths)], names[~is_profile(paths)]


def measure_pairs(model, faces, names):
    """The percentages of true and of false pairs that `get_threshold` accepts at 0.1%."""
    embedder, is_found = Embedder.open(model, False, None), faces.astype(bool)
    vectors = np.array([embedder.encoder.compute_embedding(face) for face in faces[is_found]])
    threshold, is_match = facespan.get_threshold(model, 0.001), np.zeros((len(faces),) * 2, bool)
    is_match[np.ix_(is_found, is_found)] = (
        cdist(vectors, vectors) <= threshold
        if model == "dlib"
        else vectors @ vectors.T >= threshold
    )
    genuine, impostor = split_scores(is_match, names)
    return f"{threshold:.3f}", f"{100 * genuine.mean():.1f}", f"{100 * impostor.mean():.3f}"


def measure_thresholds(data):
    def measure_rows():
        for model in ("sface", "edgeface", "dlib"):
            for dataset, title in DATASETS.items():
                paths, names = list_held_out(data, dataset)
                faces = find_subjects(data, dataset, "dlib" if model == "dlib" else "sface")
                rows = ~is_profile(paths)
                yield model, title, *measure_pairs(model, faces[rows], names[rows])

    header = ["Model", "Photos", "Threshold", "True pairs accepted, %", "False pairs accepted, %"]
    print_table("`get_threshold` at 0.1%, on all pairs", header, measure_rows())


def export_edgeface(data, directory):
    """With timm, in the Python that TORCH_PYTHON names. Returns the largest difference from it."""
    chips = np.array([face.chip for face in find_subjects(data, "lfw", "sface")[::20] if face])
    np.save(directory / "chips.npy", chips)
    script, checkpoint = Path(__file__).with_name("edgeface_reference.py"), EDGEFACE.name
    files = (directory / name for name in ("chips.npy", "expected.npy", "edgeface.onnx"))
    command = [os.environ["TORCH_PYTHON"], script, get_models_directory() / checkpoint, *files]
    subprocess.run(command, check=True, capture_output=True)
    network = create_method_finder("edgeface").aligner
    actual = np.array([network.run(chip).embedding for chip in chips])
    return np.abs(actual - np.load(directory / "expected.npy")).max()


def measure_galleries(model, faces, names):
    outcomes = []
    for enrolled, probes, strangers in draw_galleries(names, 30, 3, 12, 400):
        with TemporaryDirectory() as directory:
            gallery = facespan.Gallery(Path(directory) / "g", model=model)
            gallery.enroll_all((faces[i], names[i]) for i in enrolled if faces[i])
            named = identify_faces(gallery, faces[probes])[0] == names[probes]
            outcomes.append((named, identify_faces(gallery, faces[strangers])[0].astype(bool)))
    return (f"{100 * np.concatenate(part).mean():.2f}" for part in zip(*outcomes, strict=True))


def calibrate_networks(data):
    """Each network is a plain ONNX file, calibrated on one data set and tested on the other."""
    logging.getLogger("facespan").setLevel(logging.ERROR)

    def measure_rows(root):
        runs = [
            ("EdgeFace", root / "edgeface.onnx", "lfw", "cfp"),
            ("SFace", get_models_directory() / SFACE.name, "cfp", "lfw"),
        ]
        for title, network, source, target in runs:
            photos = list_split(data, source, False)
            with (root / "list.csv").open("w") as file:
                csv.writer(file).writerows(
                    zip(map(Path.absolute, photos[0]), photos[1], strict=True)
                )
            model = root / f"{title}-{source}"
            seconds, report = time_call(
                lambda: facespan.calibrate_model(
                    network, file.name, model, false_accept_rate=0.005
                ),
                1,
            )
            faces, names = list_frontal_faces(data, target)
            identified = np.array([face and replace(face, model=report.model) for face in faces])
            yield (
                title,
                source.upper(),
                f"{seconds:.0f}",
                *measure_pairs(model, faces, names)[1:],
                *measure_galleries(model, identified, names),
            )

    with TemporaryDirectory() as name, cache_encodings():
        print(f"\nEdgeFace differs from timm's network by {export_edgeface(data, Path(name)):.1e}.")
        header = ["Network", "Calibrated on", "Seconds", "True pairs"]
        header += ["False pairs", "Named rightly", "Strangers named"]
        print_table(
            "Calibrated networks on the other data set, %", header, measure_rows(Path(name))
        )


def time_vector_search(data):
    """The people are random mixtures of real embeddings, and serve only for timing."""

    def measure_model(model):
        faces, rng = list_frontal_faces(data, "lfw")[0][:600], np.random.default_rng(0)
        encoder = Embedder.open(model, False, None).encoder
        real = np.array([encoder.compute_embedding(face) for face in faces if face])
        vectors = rng.normal(size=(100_000, len(real))).astype("f") @ real
        with TemporaryDirectory() as directory:
            gallery = facespan.Gallery(Path(directory) / "g")
            pairs = [(facespan.Embedding(row, model), f"p{i}") for i, row in enumerate(vectors)]
            enrolling = time_call(lambda: gallery.enroll_all(pairs), 1)[0]
            probes = [facespan.Embedding(vector, model) for vector in real]
            first = time_call(lambda: gallery.identify(probes[0]), 1)[0]
            times = [time_call(lambda: gallery.identify(probe, top_k=5), 1)[0] for probe in probes]
        return model, enrolling, first, *(1000 * np.quantile(times, [0.5, 0.95]))

    header = ["Model", "Enrolling, s", "First search, s", "Median, ms", "95th percentile, ms"]
    print_table(
        "`identify` of an embedding among 100,000 people",
        header,
        [measure_model("sface")],
    )


def measure_cover(original, copy, box):
    """The fraction of a box that is under the cover's color, and was not before."""
    before, after = (np.asarray(image.convert("RGB").crop(box)) for image in (original, copy))
    return (after == 96).all(axis=2).mean() if (before != after).any() else 0


def measure_anonymization(data):
    """On the scenes that were not used for tuning."""
    boxes = defaultdict(list)
    with (data / "scenes/boxes.csv").open() as file:
        for name, *box in [*csv.reader(file)][1:]:
            boxes[name].append([*map(int, box)])
    crowded, empty = (sorted((data / "scenes" / name).iterdir()) for name in ("faces", "empty"))

    def measure_angle(angle):
        covered = []
        for path in crowded[1::2]:
            original = Image.open(path)
            rotated = facespan.anonymize_image(original.rotate(angle, Image.BICUBIC, expand=True))
            copy = rotated.rotate(-angle, expand=True)
            left, top = (np.subtract(copy.size, original.size) // 2).tolist()
            copy = copy.crop((left, top, left + original.width, top + original.height))
            covered.append([measure_cover(original, copy, box) >= 0.9 for box in boxes[path.name]])
        return f"{angle}°", f"{100 * np.concatenate(covered).mean():.1f}"

    header = ["Rotated by", "Covered"]
    print_table(
        "Faces with nine tenths of their box covered, %",
        header,
        map(measure_angle, (0, 90, 45)),
    )
    copies = ((Image.open(path), facespan.anonymize_image(path)) for path in empty[1::4])
    area = np.mean([measure_cover(a, b, (0, 0, *a.size)) for a, b in copies])
    print(f"\nIn scenes without people, {area:.1%} of the area is covered.")

    paths, names = list_held_out(data, "lfw")
    enrolled, probes, _ = next(draw_galleries(names, 100, 3, 1))
    with TemporaryDirectory() as directory:
        gallery = facespan.Gallery(Path(directory) / "g", model="sface")
        gallery.enroll_all(zip(paths[enrolled], names[enrolled], strict=True))
        kept = [person.name for person in gallery.people()][::2]
        seconds, copies = time_call(
            lambda: [
                facespan.anonymize_image(p, gallery=gallery, keep=kept) for p in paths[probes]
            ],
            1,
        )
        named = [{result.name for result in results} for results in gallery.identify_all(copies)]
    is_named = np.array(
        [name in identified for name, identified in zip(names[probes], named, strict=True)]
    )
    is_kept = np.isin(names[probes], kept)
    print(
        f"Of LFW's photos, {is_named[~is_kept].sum()} of {(~is_kept).sum()} hidden people and "
        f"{is_named[is_kept].sum()} of {is_kept.sum()} kept people are still named; "
        f"each took {seconds / len(probes):.2f} s."
    )


SUITES = [measure_thresholds, calibrate_networks, time_vector_search, measure_anonymization]
