"""Everyday photos of held-out people, through `Gallery`, beside OpenCV's YuNet and SFace."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import cache_encodings, find_subjects, list_held_out, print_table
from joblib import Parallel, delayed
from peer import embed_subject

import facespan
from facespan.evaluation.pair_report import summarize_pairs
from facespan.io.pairs import read_pairs
from training.datasets import TRAINING_FOLDS, is_profile

TASKS = {
    "LFW, 5 × 3": ("lfw", 5, 3, 60),
    "LFW, 30 × 1": ("lfw", 30, 1, 40),
    "LFW, 100 × 3": ("lfw", 100, 3, 6),
    "CFP, 100 × 3, frontal probes": ("cfp", 100, 3, 16),
    "CFP, 100 × 3, profile probes": ("cfp", 100, 3, 16),
}
"""The data set, the people, the photos of each, and how many galleries are drawn."""
OPTIONS = {
    "sface": {"model": "sface"},
    "edgeface": {"model": "edgeface"},
    "dlib": {"model": "dlib"},
    "built-in": {"method": "built-in"},
}
STRANGERS, PROBES_EACH = 8000, 4
"""The strangers are shared out over a task's galleries."""


def draw_galleries(names, people, photos, count, strangers=None, profiles=None):
    """Indices to enroll, to probe, and of strangers. A person has one photo left at least.

    `profiles` marks the photos that are never enrolled. They are then the only probes.
    """
    rng = np.random.default_rng([people, photos])
    is_enrollable = np.ones(len(names), bool) if profiles is None else ~profiles
    is_probe = is_enrollable if profiles is None else profiles
    known, counts = np.unique(names, return_counts=True)
    for _ in range(count):
        chosen = rng.choice(known[counts > photos], people, replace=False)
        shuffled = [rng.permutation(np.flatnonzero(names == name)) for name in chosen]
        enrolled = np.concatenate([rows[is_enrollable[rows]][:photos] for rows in shuffled])
        is_left = is_probe & ~np.isin(np.arange(len(names)), enrolled)
        others = rng.permutation(np.flatnonzero(is_probe & ~np.isin(names, chosen)))
        yield (
            enrolled,
            np.concatenate([rows[is_left[rows]][:PROBES_EACH] for rows in shuffled]),
            others[: strangers or STRANGERS // count],
        )


def identify_faces(gallery, faces):
    """The name, the candidate and the score of each face. One that was not found has none."""
    results = gallery.identify_all([face for face in faces if face])
    identifications = [
        next(results)[0] if face else facespan.Identification(None, "no-face", score=-np.inf)
        for face in faces
    ]
    return tuple(
        np.array([getattr(result, field) for result in identifications])
        for field in ("name", "candidate", "score")
    )


def compute_miss_rate(right_scores, stranger_scores):
    return 100 * np.mean(
        np.concatenate(right_scores) <= np.quantile(np.concatenate(stranger_scores), 0.99)
    )


@cache
def embed_with_peer(paths):
    return np.array(Parallel(-1, batch_size=32)(map(delayed(embed_subject), paths)))


def _run_gallery(method, paths, names, faces, enrolled, probes, strangers):
    """Outcomes at the default rate, with photos enrolled. Then scores for the comparison with the
    peer, which is handed the face at each photo's centre; so here the gallery is too."""
    with TemporaryDirectory() as directory:
        gallery = facespan.Gallery(Path(directory) / "g", **OPTIONS[method])
        refused = gallery.enroll_all(zip(paths[enrolled], names[enrolled], strict=True)).errors
        genuine, others = (
            identify_faces(gallery, faces[probes]),
            identify_faces(gallery, faces[strangers]),
        )
        outcomes = genuine[0] == names[probes], [*map(bool, others[0])]
        if refused and method in ("sface", "edgeface"):
            gallery = facespan.Gallery(Path(directory) / "centered", **OPTIONS[method])
            gallery.enroll_all((faces[i], names[i]) for i in enrolled if faces[i])
            genuine, others = (
                identify_faces(gallery, faces[probes]),
                identify_faces(gallery, faces[strangers]),
            )
    return *outcomes, np.where(genuine[1] == names[probes], genuine[2], -np.inf), others[2]


def _draw_task(data, title, divisor=1):
    dataset, people, photos, count = TASKS[title]
    paths, names = list_held_out(data, dataset)
    rows = np.flatnonzero(~is_profile(paths) | ("profile" in title))
    profiles = is_profile(paths) if "profile" in title else None
    plans = draw_galleries(names[rows], people, photos, count // divisor, profiles=profiles)
    return dataset, paths, names, [[rows[indices] for indices in plan] for plan in plans]


def _measure_method(data, title, method, divisor=1):
    dataset, paths, names, plans = _draw_task(data, title, divisor)
    faces = find_subjects(data, dataset, method)
    results = (_run_gallery(method, paths, names, faces, *plan) for plan in plans)
    correct, named, *scores = zip(*results, strict=True)
    rates = (100 * np.concatenate(outcomes).mean() for outcomes in (correct, named))
    return *rates, compute_miss_rate(*scores)


def _measure_peer(data, title):
    """By the nearest photo, as its users do. OpenCV's tutorial has the threshold of 0.363."""
    _, paths, names, plans = _draw_task(data, title)
    vectors, genuine, impostor = embed_with_peer(tuple(paths)), [], []
    for enrolled, probes, strangers in plans:
        scores = vectors[probes] @ vectors[enrolled].T
        is_correct = names[enrolled][scores.argmax(axis=1)] == names[probes]
        genuine.append(np.where(is_correct, scores.max(axis=1), -np.inf))
        impostor.append((vectors[strangers] @ vectors[enrolled].T).max(axis=1))
    named = 100 * np.mean(np.concatenate(impostor) >= 0.363)
    return compute_miss_rate(genuine, impostor), named


@cache_encodings()
def measure_naming(data):
    def measure_task(title):
        cells = *_measure_method(data, title, "sface"), *_measure_peer(data, title)
        return title, *(f"{cell:.2f}" for cell in cells)

    header = ["Named rightly", "Strangers named", "Missed at 1%", "OpenCV: missed at 1%"]
    header.append("OpenCV: strangers named at 0.363")
    print_table("Naming, %", ["People × photos", *header], map(measure_task, TASKS))


@cache_encodings()
def measure_edgeface(data):
    rows = ((t, *(f"{cell:.2f}" for cell in _measure_method(data, t, "edgeface"))) for t in TASKS)
    header = ["People × photos", "Named rightly", "Strangers named", "Missed at 1%"]
    print_table("Naming with EdgeFace, %", header, rows)


@cache_encodings()
def measure_other_models(data):
    def measure_task(title):
        results = (_measure_method(data, title, method, 4)[:2] for method in ("dlib", "built-in"))
        return title, *(f"{cell:.1f}" for cells in results for cell in cells)

    header = [f"{m}: {k}" for m in ("dlib", "Built-in") for k in ("named rightly", "strangers")]
    print_table("Naming, %", ["People × photos", *header], map(measure_task, [*TASKS][1:3]))


def run_cfp_protocol(data):
    """On the folds of frontal–profile pairs whose people nothing was fitted on."""
    header, *lines = (data / "cfp-pairs.csv").read_text().splitlines()
    held_out = set(list_held_out(data, "cfp")[1])
    lines = [line for line in lines if {cell[:3] for cell in line.split(",")[:2]} <= held_out]
    with TemporaryDirectory() as directory:
        (file := Path(directory) / "pairs.csv").write_text("\n".join([header, *lines]))
        results = {
            model: facespan.evaluate(data / "cfp", pairs=file, model=model).records[0]
            for model in ("sface", "edgeface", "dlib")
        }
    rows = (
        (
            model,
            *(f"{100 * record[key]:.2f}" for key in ("accuracy", "standard_error")),
            record["pairs"],
            len(record["fold_accuracies"]),
            record["pairs_without_a_face"],
        )
        for model, record in results.items()
    )
    header = ["Model", "Accuracy", "Standard error", "Pairs", "Folds", "Pairs without a face"]
    print_table("CFP's frontal–profile protocol, %", header, rows)


def run_lfw_protocol(data):
    """On the held-out folds, each judged at the other's threshold."""
    header, *lines = (data / "lfw-pairs.txt").read_text().splitlines()
    size = int(header.split()[1])
    lines = lines[2 * size * TRAINING_FOLDS :]
    with TemporaryDirectory() as directory:
        file = Path(directory) / "pairs.txt"
        file.write_text("\n".join([f"{len(lines) // size // 2}\t{size}", *lines]))
        chosen = read_pairs(file, data / "lfw").pairs
        methods = ["default", "built-in", "weighted-nmf", "modular-cskda"]
        records = facespan.evaluate(data / "lfw", methods, pairs=file).records
    first, second = (embed_with_peer(tuple(p[side].path for p in chosen)) for side in (0, 1))
    records.append(summarize_pairs("OpenCV", chosen, np.vecdot(first, second)).figures)
    keys = ("accuracy", "standard_error", "eer", "tar_at_far_0_001", "tar_at_far_0_01")
    rows = (
        (
            record["name"],
            *(f"{100 * record[key]:.2f}" for key in keys),
            record["pairs_without_a_face"],
        )
        for record in records
    )
    figures = ["Accuracy", "Standard error", "EER", "TAR at 0.1% FAR", "TAR at 1% FAR"]
    print_table("LFW's protocol, %", ["", *figures, "Pairs without a face"], rows)


SUITES = [
    measure_naming,
    measure_edgeface,
    measure_other_models,
    run_lfw_protocol,
    run_cfp_protocol,
]
