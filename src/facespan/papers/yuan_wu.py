"""Yuan and Wu's experiments: Table 2 on ORL, and Table 1 and Fig. 2 on XM2VTS."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from facespan import metrics
from facespan._core.pixels import resize_image
from facespan._core.progress import track
from facespan.decomposition.baselines import Pixels
from facespan.decomposition.modular import Modular2DPCA
from facespan.evaluation.claims import Claims, Fold
from facespan.evaluation.experiment import run_experiment
from facespan.evaluation.grids import search_grids
from facespan.evaluation.outcome import Outcome
from facespan.evaluation.protocol import Protocol
from facespan.evaluation.sections import build_curves_chart, build_grid_section
from facespan.evaluation.summary import Summary, summarize_folds
from facespan.io.datasets import Faces
from facespan.matching.discriminant import ClientSpecificDiscriminant
from facespan.metrics import intervals
from facespan.papers.findings import Finding, build_claims_section, check_gain
from facespan.recognition.pipeline import build_pipeline
from facespan.reports.page import Report, Section
from facespan.reports.tables import TextTable

_RULES = ("client", "impostor")
_XM2VTS_SHAPE = (55, 51)


@dataclass(frozen=True)
class _Row:
    paper: tuple[float, float]
    """The printed TER in per cent, under each rule."""
    blocks: tuple[int, int] | None = None
    rank: int = 0
    kernel: str = "rbf"

    @property
    def name(self) -> str:
        if self.blocks:
            return f"{self.blocks[0]}×{self.blocks[1]}, r = {self.rank}"
        return "CSKDA" if self.kernel == "rbf" else "CSLDA"

    def create_estimator(self, rule: str, equalize: bool) -> Any:
        features = Modular2DPCA(self.blocks, self.rank) if self.blocks else Pixels()
        return build_pipeline(
            features, ClientSpecificDiscriminant(self.kernel, rule=rule, equalize=equalize)
        )


# In each table the second row is plain CSKDA, and the next two have their curves drawn.
_ORL = (
    _Row((13.85, 12.83), kernel="linear"),
    _Row((14.25, 12.14)),
    _Row((14.20, 12.14), (2, 2), 28),
    _Row((14.18, 12.11), (4, 4), 11),
    _Row((14.19, 12.16), (1, 4), 56),
    _Row((14.07, 12.14), (7, 4), 9),
    _Row((14.10, 12.12), (8, 4), 8),
)
_XM2VTS = (
    _Row((11.14, 4.06), kernel="linear"),
    _Row((10.12, 4.10)),
    _Row((9.53, 3.79), (11, 17), 3),
    _Row((9.71, 3.56), (5, 3), 6),
    _Row((9.53, 3.79), (11, 3), 3),
    _Row((8.89, 3.32), (1, 3), 19),
    _Row((9.42, 3.55), (5, 17), 7),
    _Row((8.91, 3.54), (1, 17), 19),
)


@dataclass(frozen=True)
class _Result:
    fold: Fold
    summary: Summary

    @cached_property
    def ter(self) -> np.ndarray:
        """The TER, and then its resamples. Each sets its own threshold, which adds much noise."""
        setting, test = self.fold.evaluation or self.fold.test, self.fold.test
        thresholds = intervals.list_eer_thresholds(setting.genuine, setting.impostor)

        def resample_rates(claims: Claims, genuine: bool) -> np.ndarray:
            assert claims.identities is not None
            kind, people = claims.is_genuine == genuine, len(claims.identities.people)
            scores, person = claims.scores[kind], claims.identities.person[kind]
            counts = intervals.count_person_errors(scores, person, people, thresholds, genuine)
            return intervals.to_rates(intervals.resample_totals(counts))

        ter = resample_rates(test, True) + resample_rates(test, False)
        resampled = intervals.take_at_crossing(
            ter, resample_rates(setting, False), resample_rates(setting, True)
        )
        return np.append(self.summary.figures["ter"], resampled)


def reproduce(faces: Faces, protocol: Protocol) -> Outcome:
    on_orl = protocol.name == "orl"
    rows, title = (_ORL, "Table 2: ORL") if on_orl else (_XM2VTS, "Table 1: XM2VTS")
    if not on_orl:
        faces = replace(
            faces, images=np.stack([resize_image(image, _XM2VTS_SHAPE) for image in faces.images])
        )
    splits = protocol.splits(faces.labels)

    def run_row(row: _Row, rule: str, equalize: bool) -> _Result:
        folds = run_experiment(row.create_estimator(rule, equalize), faces, splits)
        return _Result(folds[0], summarize_folds(f"{row.name}, on-{rule}", folds))

    printed, records = {}, []
    for row, rule in track([(row, rule) for row in rows for rule in _RULES], title, 2 * len(rows)):
        printed[row, rule] = run_row(row, rule, equalize=False)
        equalized = run_row(row, rule, equalize=True)
        setting, figures = (
            equalized.fold.evaluation or equalized.fold.test,
            equalized.summary.figures,
        )
        evaluation_rates = metrics.error_rates(
            setting.genuine, setting.impostor, figures["threshold"]
        )
        records.append(
            {
                "method": row.name,
                "rule": rule,
                "evaluation_fmr": evaluation_rates.fmr,
                "evaluation_fnmr": evaluation_rates.fnmr,
            }
            | {key: figures[key] for key in ("fmr", "fnmr", "ter")}
            | {"printed_ter": printed[row, rule].summary.figures["ter"]}
            | {"paper_ter": row.paper[_RULES.index(rule)] / 100}
        )
    header = [
        "Method",
        "Rule",
        "Eval. FAR",
        "Eval. FRR",
        "FAR",
        "FRR",
        "TER",
        "TER as printed",
        "Paper's TER",
    ]
    cells = [
        [v if isinstance(v, str) else f"{v:.2%}" for v in record.values()] for record in records
    ]
    charts = [
        build_curves_chart(
            "det",
            [printed[compared, rule].summary for compared in (rows[1], row) for rule in _RULES],
            f"CSKDA and {row.name}",
        )
        for row in rows[2:4]
    ]
    charts.append(
        build_curves_chart(
            "roc", [printed[row, rule].summary for row in rows[:2] for rule in _RULES]
        )
    )
    claims = _check_claims(rows, printed, faces.images[splits[0].train])
    sections = [
        build_claims_section(claims),
        Section(
            title,
            "With an RBF kernel, since the paper does not name its own, and every client's mean "
            "scaled to 1. The column as printed, the claims and the curves lack that scaling.",
            TextTable(header, cells, (0, 1)),
        ),
        Section(
            "Curves on the test claims" if on_orl else "Fig. 2: curves on the test claims",
            charts=charts,
        ),
    ]
    if on_orl:
        train = splits[0].train
        sections.append(build_grid_section(search_grids(faces.images[train], faces.labels[train])))
    report = Report(
        "Yuan and Wu: modular 2DPCA with CSKDA", protocol.describe(faces.labels), sections
    )
    return Outcome(report, records + [claim.to_record() for claim in claims], faces.unreadable)


def _check_claims(
    rows: tuple[_Row, ...], results: dict[tuple[_Row, str], _Result], images: np.ndarray
) -> list[Finding]:
    def average_ter(chosen: tuple[_Row, ...], rule: str) -> np.ndarray:
        return np.mean([results[row, rule].ter for row in chosen], axis=0)

    saved = {rule: average_ter(rows[1:2], rule) - average_ter(rows[2:], rule) for rule in _RULES}
    sizes = [
        row.create_estimator("client", True)[0].fit_transform(images[:2]).shape[1]
        for row in rows[1:]
    ]
    mean_saving = "TER saved, mean of the grids"
    return [
        *(
            check_gain(f"Blocks beat plain CSKDA, on-{rule}", mean_saving, saved[rule])
            for rule in _RULES
        ),
        check_gain(
            "Blocks help on-client most", "Extra TER saved", saved["client"] - saved["impostor"]
        ),
        check_gain(
            "On-impostor beats on-client",
            "TER saved, mean of the rows",
            average_ter(rows, "client") - average_ter(rows, "impostor"),
        ),
        Finding(
            "Blocks cut the computation",
            max(sizes[1:]) < sizes[0],
            f"{min(sizes[1:]):,} to {max(sizes[1:]):,} values a face, against {sizes[0]:,}",
        ),
    ]
