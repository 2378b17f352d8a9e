"""The main job on the ORL faces: enrol 30 people, name their other photos, turn 10 away."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from facespan import protocols
from facespan.decomposition.bilateral import BilateralNMF
from facespan.evaluation.evaluate import evaluate
from facespan.evaluation.outcome import Outcome
from facespan.gallery.gallery import Gallery
from facespan.io.orl import load_orl
from facespan.recognition.methods import BUILT_IN
from facespan.reports.page import CaptionedImage, Report, Section
from facespan.reports.tables import TextTable, format_percent

_PEOPLE, _PHOTOS = 30, 5
_METHODS = (
    BUILT_IN,
    "eigenfaces",
    "fisherfaces",
    "bilateral-nmf",
    "weighted-nmf",
    "modular-cskda",
)


def run_demo() -> Outcome:
    faces = load_orl()
    known = np.isin(faces.labels, list(dict.fromkeys(faces.labels))[:_PEOPLE])
    enrolled = np.intersect1d(
        protocols.first_k(faces.labels, _PHOTOS)[0].train, np.flatnonzero(known)
    )
    probes = np.setdiff1d(np.arange(len(known)), enrolled)
    with TemporaryDirectory() as directory:
        gallery, started = (
            Gallery(Path(directory) / "orl.gallery", cropped=True, method=BUILT_IN),
            perf_counter(),
        )
        gallery.enroll_all(zip(faces.images[enrolled], faces.labels[enrolled], strict=True))
        seconds = perf_counter() - started
        results = [
            faces_in_photo[0] for faces_in_photo in gallery.identify_all([*faces.images[probes]])
        ]

    named = np.array([result.name is not None for result in results])
    right = np.array([result.name for result in results]) == faces.labels[probes]
    groups = {"Enrolled people": known[probes], "Strangers": ~known[probes]}
    answers = {"Right name": right, "Wrong name": named & ~right, "Unknown": ~named}
    rows = [
        [
            title,
            str(group.sum()),
            *(
                f"{hit[group].sum()} ({format_percent(hit[group].mean())})"
                for hit in answers.values()
            ),
        ]
        for title, group in groups.items()
    ]
    pictures = [
        [
            CaptionedImage(
                faces.images[probes[index]],
                f"{results[index].name or 'unknown'}\n"
                f"{'is ' + faces.labels[probes[index]] if known[probes[index]] else 'a stranger'}",
            )
            for index in np.flatnonzero(group)[:: group.sum() // 4][:4]
        ]
        for group in groups.values()
    ]
    naming = Section(
        "Naming faces",
        f"Enrolling {len(enrolled)} photos took {seconds:.1f} s. "
        "The gallery was asked to name at most 1% of strangers.",
        TextTable(["Photos of", "Photos", *answers], rows),
        pictures=pictures,
    )
    BilateralNMF().fit(faces.images[:2])  # So that compiling is not timed as a fit.
    comparison = evaluate(faces, _METHODS, f"first-{_PHOTOS}", title="ORL")
    first, *others = comparison.report.sections
    methods = Section("Methods compared", f"{comparison.report.text} {first.text}", first.table)
    text = (
        f"{_PEOPLE} people are enrolled from {_PHOTOS} photos each; the other 10 are strangers. "
        "This is the built-in recogniser, without the pretrained models. "
        "The faces are from the Olivetti Research Laboratory (Samaria and Harter 1994)."
    )
    record = {
        "name": "gallery",
        "recognition_rate": float(right[known[probes]].mean()),
        "strangers_named": float(named[~known[probes]].mean()),
    }
    report = Report("facespan on the ORL faces", text, [naming, methods, *others])
    return Outcome(report, [record, *comparison.records])
