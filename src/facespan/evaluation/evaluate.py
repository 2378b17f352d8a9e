"""Compare methods on labelled faces."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from facespan._core.errors import InputError
from facespan.embedding.arcface import CHIP_SIDE
from facespan.evaluation.claims import Fold
from facespan.evaluation.embeddings import (
    COSINE,
    CosineMatcher,
    embed_images,
    is_embedding_archive,
    is_embedding_function,
    read_archive,
)
from facespan.evaluation.experiment import run_experiment
from facespan.evaluation.grids import search_grids
from facespan.evaluation.groups import (
    build_groups_section,
    list_pair_groups,
    list_pair_trials,
    list_split_trials,
    map_people,
    measure_groups,
    read_groups,
)
from facespan.evaluation.loading import stack_images, to_faces
from facespan.evaluation.methods import Method, name_methods
from facespan.evaluation.mistakes import find_worst_mistakes
from facespan.evaluation.outcome import Outcome
from facespan.evaluation.pair_report import build_claims, build_mistake_sections, summarize_pairs
from facespan.evaluation.pairs import ScoredPairs, score_learned_pairs, score_pairs
from facespan.evaluation.protocol import Protocol
from facespan.evaluation.score_writing import write_scores
from facespan.evaluation.sections import (
    build_grid_section,
    build_mistakes_section,
    build_result_sections,
)
from facespan.evaluation.summary import Summary, summarize_folds
from facespan.io.datasets import Faces
from facespan.io.pairs import PairList, read_pairs
from facespan.io.pairs.packs import is_pack
from facespan.io.photos import read_first_picture
from facespan.io.tables import find_column
from facespan.models.registry import DEFAULT_MODEL
from facespan.models.store import StrPath, find_installed, find_model
from facespan.recognition.factory import create_finder
from facespan.recognition.methods import BUILT_IN, DEFAULT, check_method, make_method
from facespan.reports.page import Report, Section


def evaluate(
    faces: StrPath | Faces | tuple[Any, Any] | None = None,
    methods: Method | Iterable[Method] | Mapping[str, Method] = DEFAULT,
    protocol: str | Protocol | None = None,
    *,
    pairs: StrPath | None = None,
    groups: StrPath | Mapping[Any, Any] | Sequence[Any] | np.ndarray | None = None,
    group_column: str | None = None,
    cropped: bool = False,
    min_face: int | None = None,
    model: StrPath | None = None,
    scores: StrPath | None = None,
    score_form: str = "csv",
    search_grid: bool = False,
    title: str | None = None,
) -> Outcome:
    """Measure methods side by side, as the command of this name does.

    Parameters
    ----------
    faces : path, Faces, (images, labels) or (embeddings, labels)
        A data set's folder or list, or an .npz file of embeddings; face crops, as `load_faces`
        gives them or as a stack; or a matrix of shape (n, dimension). A list of pairs that has
        its own paths or images needs none.
    methods : a method, a list of them, or a dict of them by name
        Each is a named method, an unfitted scikit-learn classifier, or a function from a stack of
        images to a matrix of embeddings. A classifier gets flat rows of floats, unless one of its
        steps has the tag `three_d_array`, as ours have. Embeddings are compared by their cosine.
    protocol : str or Protocol
        Such as "first-5" or "open-set"; a `Protocol` also sets the repeats and the seed.
    pairs : path
        A CSV list of pairs, or LFW's, CALFW's, CFP's or InsightFace's own. It sets the protocol.
    groups : path, mapping or sequence, optional
        Also measure each group of people: a table of names and groups, a group for each name, or
        one for each row of `faces`.
    group_column : str, optional
        The column that has the groups: of that table, or else of the list of pairs or of photos,
        or the array of the .npz file.
    cropped, min_face, model
        As for `Gallery`.
    scores, score_form
        A folder to write score files in, and their form.
    search_grid : bool
        Also search modular 2DPCA's grid and rank.
    title : str
        What the report calls the faces.
    """
    named = name_methods(methods)
    has_function = any(map(is_embedding_function, named.values()))
    if DEFAULT in named.values():
        model = model or find_installed()
    elif not has_function:
        for method in named.values():
            check_method(method if isinstance(method, str) else BUILT_IN, model)
    if model:
        find_model(model)  # It refuses a model that is unknown or missing.
    source = Path(faces) if isinstance(faces, str | os.PathLike) else None
    if source and is_pack(source) and not pairs:
        source, faces, pairs = None, None, source
    title = title or (
        Path(source or pairs or "").resolve().name if source or pairs else "these faces"
    )
    if isinstance(groups, str | os.PathLike):
        groups, group_column = read_groups(Path(groups), group_column), None
    job = _Job(
        title, named, os.fspath(model) if model else None, cropped, min_face, scores, score_form
    )
    if pairs is not None:
        if (
            protocol
            or search_grid
            or (faces is not None and not source)
            or is_embedding_archive(source)
        ):
            raise InputError(
                "Pairs go with a data set's path, and with no other protocol or search"
            )
        return _evaluate_pairs(job, read_pairs(Path(pairs), source, group_column), groups)
    if source and is_embedding_archive(source):
        arrays = read_archive(source)
        faces = arrays["embeddings"], arrays["labels"]
        groups = (
            [*arrays.values()][find_column(source, [*arrays], group_column)]
            if group_column
            else groups
        )
    elif source and group_column and source.is_file():
        groups = read_groups(source, group_column)
    elif group_column:
        raise InputError("`group_column` needs a table: give `groups`, or a list as the data set")
    if groups is not None and not isinstance(groups, Mapping):
        labels = (
            faces.labels
            if isinstance(faces, Faces)
            else faces[1]
            if isinstance(faces, tuple | list)
            else ()
        )
        groups = map_people(groups, labels)
    plan = protocol if isinstance(protocol, Protocol) else Protocol(protocol or "first")
    return _evaluate_splits(job, faces, plan, search_grid, groups)


@dataclass(frozen=True)
class _Job:
    title: str
    methods: dict[str, Method]
    model: str | None
    cropped: bool
    min_face: int | None
    scores: StrPath | None
    score_form: str

    def create_estimator(self, name: str) -> Any:
        method = self.methods[name]
        if isinstance(method, str):
            return make_method(method, self.model if method == DEFAULT else None)
        return CosineMatcher() if is_embedding_function(method) else method

    def get_detection_model(self, name: str) -> str | None:
        """The model that finds a method's faces. "built-in" never uses any."""
        if is_embedding_function(self.methods[name]):
            return None if self.cropped else self.model or DEFAULT_MODEL
        return None if self.methods[name] == BUILT_IN else self.model

    def adapt_to_embeddings(self, search_grid: bool) -> _Job:
        if search_grid or any(
            m == BUILT_IN or is_embedding_function(m) for m in self.methods.values()
        ):
            raise InputError("That method or search needs images, and these are embeddings")
        methods = {
            COSINE if name == DEFAULT else name: CosineMatcher() if method == DEFAULT else method
            for name, method in self.methods.items()
        }
        return replace(self, methods=methods, model=None)

    def uses_networks(self, name: str) -> bool:
        return bool(self.model) and self.methods[name] == DEFAULT

    def save(self, name: str, folds: Sequence[Fold]) -> None:
        if not self.scores:
            return
        Path(self.scores).mkdir(parents=True, exist_ok=True)
        stems = [re.sub(r"[^\w.-]+", "-", method_name).casefold() for method_name in self.methods]
        stem = stems[index := [*self.methods].index(name)]
        stem += f"-method-{index + 1}" * (stems.count(stem) > 1)
        suffix = "csv" if self.score_form == "csv" else "txt"
        for number, fold in enumerate(folds, start=1):
            for part, claims in (("evaluation", fold.evaluation), ("test", fold.test)):
                if claims:
                    file = f"{stem}{f'-{number}' * (len(folds) > 1)}-{part}.{suffix}"
                    write_scores(claims, Path(self.scores, file), self.score_form)

    def build_outcome(
        self,
        text: str,
        summaries: list[Summary],
        extra_sections: list[Section],
        unreadable: list[str],
    ) -> Outcome:
        if DEFAULT in self.methods.values():
            text += f" The default method ran with{'out' * (not self.model)} the pretrained models."
        results, *charts = build_result_sections(summaries)
        grouped = (summary for summary in summaries if "groups" in summary.figures)
        by_group = [build_groups_section(s.name, s.figures["groups"]) for s in grouped]
        sections = [results, *by_group, *charts, *extra_sections]
        records = [
            {
                "method": summary.name,
                **summary.figures,
                "networks": self.uses_networks(summary.name),
            }
            for summary in summaries
        ]
        report = Report(f"Face recognition on {self.title}", text, sections)
        return Outcome(report, records, unreadable)


def _evaluate_splits(
    job: _Job, source: Any, protocol: Protocol, search_grid: bool, groups: Mapping[Any, Any] | None
) -> Outcome:
    load = cache(partial(to_faces, source, job.cropped, job.min_face))
    if has_embeddings := isinstance(source, tuple | list) and load(None).images.ndim == 2:
        job = job.adapt_to_embeddings(search_grid)
    summaries, sections = [], []
    rate = protocol.stranger_rate if protocol.kind == "open-set" else None
    for name, method in job.methods.items():
        faces = load(
            job.get_detection_model(name) if isinstance(source, str | os.PathLike) else None
        )
        if len(set(faces.labels)) < 2:
            raise InputError(f"{job.title}: comparing methods takes two people or more")
        people = None if groups is None else map_people(groups, faces.labels.tolist())
        splits, inputs = protocol.splits(faces.labels), faces
        if is_embedding_function(method):
            images = (
                _list_color_images(faces, job.cropped)
                if isinstance(source, str | os.PathLike)
                else faces.images
            )
            inputs = replace(faces, images=embed_images(method, images, name))
        folds = run_experiment(job.create_estimator(name), inputs, splits, name)
        summaries.append(summary := summarize_folds(name, folds, stranger_rate=rate))
        summary.figures["photos_without_a_face"] = len(faces.faceless)
        if people:
            trials = list_split_trials(folds, summary.thresholds, people, rate is not None)
            summary.figures["groups"] = measure_groups(trials)
        if summary.cmc is not None and not has_embeddings:  # Under Lausanne nobody is ranked.
            sections.append(
                build_mistakes_section(name, faces, find_worst_mistakes(faces, splits, folds))
            )
        job.save(name, folds)
    if search_grid:
        train = np.setdiff1d(splits[0].train, faces.faceless)
        sections.append(build_grid_section(search_grids(faces.images[train], faces.labels[train])))
    text = protocol.describe(faces.labels, "embeddings" if has_embeddings else "photos")
    if faceless := max(summary.figures["photos_without_a_face"] for summary in summaries):
        text += (
            f" No clear face was found in {faceless:,} of the photos. Each probe makes a claim to"
            " be each enrolled person, and a claim that lacks a face on either side is not"
            " acquired."
        )
    return job.build_outcome(text, summaries, sections, faces.unreadable)


def _list_color_images(faces: Faces, cropped: bool) -> np.ndarray:
    if cropped or faces.detections is None:
        return stack_images(
            [np.asarray(read_first_picture(path).convert("RGB")) for path in faces.paths]
        )
    blank = np.zeros((CHIP_SIDE, CHIP_SIDE, 3), np.uint8)
    return stack_images([blank if face.chip is None else face.chip for face in faces.detections])


def _evaluate_pairs(job: _Job, listing: PairList, groups: Any) -> Outcome:
    pairs, has_folds, is_aligned = listing
    job, pair_groups = (
        replace(job, cropped=job.cropped or is_aligned),
        list_pair_groups(pairs, groups),
    )

    def score_photos(model: str | None, *function_and_name: Any) -> ScoredPairs:
        opened = find_model(model) if model else None
        finder = create_finder(opened, job.cropped, job.min_face)
        return score_pairs(listing, finder, opened, *function_and_name)

    score_once = cache(score_photos)
    summaries, sections, unreadable = [], [], []
    for name, method in job.methods.items():
        if is_embedding_function(method):
            scores = (scored := score_photos(job.get_detection_model(name), method, name)).scores
        else:
            scores = (scored := score_once(job.get_detection_model(name))).scores
            if method not in (DEFAULT, BUILT_IN):
                scores = score_learned_pairs(job.create_estimator(name), pairs, scored, name)
        summaries.append(summary := summarize_pairs(name, pairs, scores))
        if pair_groups is not None:
            trials = list_pair_trials(pairs, scores, summary.figures["threshold"], pair_groups)
            summary.figures["groups"] = measure_groups(trials)
        sections += build_mistake_sections(summary, pairs, scores, scored.crops)
        unreadable += scored.unreadable
        job.save(name, [Fold(build_claims(pairs, scores))])
    folds = len({pair.fold for pair in pairs})
    fold_description = (
        f"in {folds} folds" if has_folds else f"split into {folds} folds, as the file states none"
    )
    text = (
        f"{len(pairs):,} pairs, {fold_description}. Each fold is judged at the threshold that "
        "is the most accurate on the others. "
        "A photo's subject is the face at its centre, and a pair that "
        "lacks one counts as a mistake."
    )
    return job.build_outcome(text, summaries, sections, [*dict.fromkeys(unreadable)])
