"""Gao and Pan's experiment on ORL: their Fig. 2, Fig. 3, Table 1 and Fig. 4."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

from facespan import protocols
from facespan._core.progress import track
from facespan.decomposition.baselines import Pixels
from facespan.decomposition.bilateral import BilateralNMF
from facespan.decomposition.flat import FlatNMF
from facespan.decomposition.mixed import MixedBasisNMF
from facespan.decomposition.serial import SerialNMF
from facespan.decomposition.views import VIEWS
from facespan.decomposition.weighting import FeatureWeighting
from facespan.evaluation.outcome import Outcome
from facespan.io.datasets import Faces
from facespan.matching.neighbors import NearestNeighbour
from facespan.papers.findings import Finding, append_resamples, build_claims_section, check_gain
from facespan.reports.page import CaptionedImage, Chart, Report, Section
from facespan.reports.tables import TextTable

FLAT, FLAT_PLAIN, SERIAL = "1D NMF", "1D NMF, not orthogonalised", "2DNMF"
BILATERAL, WEIGHTED = "(2D)²NMF", "(2D)²NMF, weighted"
MIXED, PRINTED = "Mixed basis, aligned", "Mixed basis, as printed"
_METHODS: dict[str, Callable[..., Any]] = {
    FLAT_PLAIN: partial(FlatNMF, orthogonalize=False),
    FLAT: FlatNMF,
    SERIAL: SerialNMF,
    BILATERAL: BilateralNMF,
    PRINTED: partial(MixedBasisNMF, align=False),
    MIXED: MixedBasisNMF,
}
_PAPER_SECONDS = {FLAT: 1040, SERIAL: 48, BILATERAL: 50, MIXED: 200}
_PAPER_SOLVER = {"solver": "mu", "init": "random", "tol": 0.0, "max_iter": 200}
_QUICK_SOLVER = {"init": "random", "max_iter": 30}
_SIDES, _RANKS, _STARTS = (3, 5, 8, 12, 20, 40), (10, 20, 30, 40, 60, 80), 3


@dataclass(frozen=True)
class _Sweep:
    dimensions: tuple[int, ...]
    person_accuracy: np.ndarray
    """(dimensions × starts × people): the fraction of each person's probes that are correct."""

    @property
    def accuracy(self) -> np.ndarray:
        return self.person_accuracy.mean(axis=(1, 2))

    @property
    def best(self) -> int:
        return self.dimensions[self.accuracy.argmax()]

    def resample_accuracy(self, dimension: int | None = None) -> np.ndarray:
        return append_resamples(
            self.person_accuracy[self.dimensions.index(dimension or self.best)].mean(axis=0)
        )


def reproduce(faces: Faces, full: bool = False) -> Outcome:
    """With `full`, Fig. 3 uses the paper's slow solver too."""
    ((train, test),) = protocols.first_k(faces.labels, 5)
    sweeps = _run_sweeps(faces, train, test, _PAPER_SOLVER if full else _QUICK_SOLVER)
    seconds = _time_methods(faces.images[train], sweeps)
    claims = [*_check_claims(sweeps, seconds), _check_occlusion_claim(faces, train, test)]
    accuracies = [
        [name, str(sweep.best), f"{sweep.accuracy.max():.1%}", f"{sweep.accuracy[-1]:.1%}"]
        for name, sweep in sweeps.items()
    ]
    times = [
        [name, str(sweeps[name].best), str(_PAPER_SECONDS[name]), f"{slow:.2f}", f"{quick:.3f}"]
        for name, (slow, quick) in seconds.items()
    ]
    views = [
        CaptionedImage(view(faces.images[:1])[0], view.__name__.replace("_", " ")) for view in VIEWS
    ]
    sections = [
        build_claims_section(claims),
        Section("Fig. 2: four views of a face", pictures=[views]),
        Section(
            "Fig. 3: accuracy against dimension",
            f"The mean of {_STARTS} random starts, with "
            f"{'200 multiplicative steps' if full else 'up to 30 steps of HALS'}. "
            "The paper prints no numbers for this figure. The weighting is not in the paper.",
            TextTable(["Method", "Best dimension", "Accuracy there", "At the largest"], accuracies),
            [
                Chart("1D methods", partial(_draw, sweeps, [FLAT_PLAIN, FLAT], "Basis images")),
                Chart("2D methods", partial(_draw, sweeps, list(sweeps)[2:], "d (d × d features)")),
            ],
        ),
        Section(
            "Table 1: seconds to train",
            "Each method at its best dimension. The paper's solver runs 200 steps here.",
            TextTable(
                ["Method", "Dimension", "Paper, 2007", "Paper's solver", "Our solver"], times
            ),
        ),
        _build_basis_section(faces.images[train], faces.images[test[0]]),
    ]
    records: list[dict[str, Any]] = [
        {"method": name, "dimension": dimension, "accuracy": float(accuracy)}
        for name, sweep in sweeps.items()
        for dimension, accuracy in zip(sweep.dimensions, sweep.accuracy, strict=True)
    ]
    text = "Each person's first five photos are enrolled; the others go to their nearest neighbour."
    report = Report("Gao and Pan: (2D)²NMF", text, sections)
    return Outcome(report, records + [claim.to_record() for claim in claims], faces.unreadable)


def _measure_person_accuracy(model: Any, probes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    person = np.unique(labels, return_inverse=True)[1]
    return np.bincount(person, model.predict(probes) == labels) / np.bincount(person)


def _run_sweeps(
    faces: Faces, train: np.ndarray, test: np.ndarray, solver: dict[str, Any]
) -> dict[str, _Sweep]:
    dimensions = {
        name: _RANKS if name in (FLAT, FLAT_PLAIN) else _SIDES for name in (*_METHODS, WEIGHTED)
    }
    fits = [
        (name, size, seed)
        for name in _METHODS
        for size in dimensions[name]
        for seed in range(_STARTS)
    ]
    accuracies: dict[str, list[np.ndarray]] = {name: [] for name in dimensions}
    for name, size, seed in track(fits, "Fig. 3", len(fits)):
        features = _fit_model(
            _METHODS[name](size, random_state=seed, **solver), faces.images[train]
        )
        rows = features.transform(faces.images)
        matchers = {name: NearestNeighbour()}
        if name == BILATERAL:
            matchers[WEIGHTED] = make_pipeline(FeatureWeighting(), NearestNeighbour())
        for title, matcher in matchers.items():
            matcher.fit(rows[train], faces.labels[train])
            accuracies[title].append(
                _measure_person_accuracy(matcher, rows[test], faces.labels[test])
            )
    return {
        name: _Sweep(dimensions[name], np.reshape(shares, (len(dimensions[name]), _STARTS, -1)))
        for name, shares in accuracies.items()
    }


def _fit_model(model: Any, images: np.ndarray) -> Any:
    """The paper stops after a fixed number of steps, whether or not the solver has converged."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(images)


def _time_methods(images: np.ndarray, sweeps: dict[str, _Sweep]) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {name: [] for name in _PAPER_SECONDS}
    for name in track(seconds, "Table 1", len(seconds)):
        for solver in (_PAPER_SOLVER, {}):
            started = perf_counter()
            _fit_model(_METHODS[name](sweeps[name].best, **solver), images)
            seconds[name].append(perf_counter() - started)
    return seconds


def _check_claims(sweeps: dict[str, _Sweep], seconds: dict[str, list[float]]) -> list[Finding]:
    def compute_gain(first: str, second: str, dimension: int | None = None) -> np.ndarray:
        return sweeps[first].resample_accuracy(dimension) - sweeps[second].resample_accuracy(
            dimension
        )

    best, at_20 = "Accuracy, best against best", "Accuracy at d = 20"
    fall = sweeps[BILATERAL].resample_accuracy() - sweeps[BILATERAL].resample_accuracy(_SIDES[-1])
    spread = [np.ptp(sweeps[name].accuracy[_SIDES.index(8) :]) for name in (MIXED, BILATERAL)]
    flat, bilateral = seconds[FLAT][0], seconds[BILATERAL][0]
    return [
        check_gain("Orthogonalising helps 1D NMF", best, compute_gain(FLAT, FLAT_PLAIN)),
        check_gain("2D beats 1D", best, compute_gain(BILATERAL, FLAT)),
        check_gain(
            "(2D)²NMF is within a point of 2DNMF",
            best,
            compute_gain(BILATERAL, SERIAL),
            lambda by: abs(by) <= 0.01,
        ),
        check_gain(
            "The mixed basis is better, as printed", at_20, compute_gain(PRINTED, BILATERAL, 20)
        ),
        check_gain("The mixed basis is better, aligned", at_20, compute_gain(MIXED, BILATERAL, 20)),
        Finding(
            "The mixed basis is steadier, aligned",
            bool(spread[0] < spread[1] - 1e-9),
            f"From d = 8 up, accuracy spans {spread[0]:.1%} against {spread[1]:.1%}",
        ),
        check_gain("Accuracy falls as d grows", f"Best against d = {_SIDES[-1]}", fall),
        Finding(
            "2D trains faster than 1D",
            bilateral < flat,
            f"{bilateral:.2f} s against {flat:.2f} s, with the paper's solver",
        ),
    ]


def _check_occlusion_claim(faces: Faces, train: np.ndarray, test: np.ndarray) -> Finding:
    """The paper's introduction makes this claim, and does not test it."""
    covered, labels = faces.images[test], faces.labels[test]
    covered[:, covered.shape[1] * 9 // 14 :] = 20
    nmf, pixels = (
        _measure_person_accuracy(
            make_pipeline(step, NearestNeighbour()).fit(faces.images[train], faces.labels[train]),
            covered,
            labels,
        )
        for step in (BilateralNMF(), Pixels())
    )
    measure = f"With the mouth covered, (2D)²NMF gets {nmf.mean():.1%}; against raw pixels"
    return check_gain("NMF copes with covered faces", measure, append_resamples(nmf - pixels))


def _build_basis_section(images: np.ndarray, face: np.ndarray) -> Section:
    def normalize_image(image: np.ndarray) -> np.ndarray:
        return (255 * (image - image.min()) / (np.ptp(image) or 1)).astype(np.uint8)

    models = {name: _METHODS[name](20).fit(images) for name in (BILATERAL, PRINTED, MIXED)}
    groups = []
    for name, model in {
        "Non-negative": BilateralNMF(orthogonalize=False).fit(images),
        **models,
    }.items():
        bases = model.basis_images()
        chosen = np.linspace(0, min(bases.shape[:2]) - 1, 6).astype(int)[1:-1]
        groups.append(
            [
                CaptionedImage(normalize_image(bases[i, i]), f"{name}\n({i + 1}, {i + 1})")
                for i in chosen
            ]
        )
    rebuilt = [CaptionedImage(face, "A probe")]
    for name, model in models.items():
        image = model.inverse_transform(model.transform(face[None]))[0]
        decibels = 10 * np.log10(255**2 / max(np.mean((image - face) ** 2), 1e-6))
        rebuilt.append(
            CaptionedImage(image.clip(0, 255).astype(np.uint8), f"{name}\n{decibels:.1f} dB")
        )
    text = "Some of the basis images at d = 20, and then a face rebuilt from its features."
    return Section("Fig. 4: basis images and reconstructions", text, pictures=[*groups, rebuilt])


def _draw(sweeps: dict[str, _Sweep], names: list[str], dimension: str, ax: Any) -> None:
    for name in names:
        ax.plot(sweeps[name].dimensions, 100 * sweeps[name].accuracy, marker=".", label=name)
    ax.set(xlabel=dimension, ylabel="Accuracy, %")
    ax.legend()
