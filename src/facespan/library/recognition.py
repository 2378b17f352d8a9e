"""Assigning a person to each face of a library: from its annotation, or else from its group."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facespan._core.probes import InMemoryPhotos
from facespan._core.threads import split_range
from facespan.library.snapshot import LibrarySnapshot
from facespan.recognition.clustering import get_threshold
from facespan.recognition.embedding_scorer import EmbeddingScorer
from facespan.recognition.feature_space import FeatureSpace
from facespan.storage.index import open_index

_SCORES_PER_BATCH, _ROWS_PER_BATCH = 2**23, 4096
_GROUPS_PER_PERSON = 10
"""A face is matched against few enrolled people, and not against every other face. So the threshold
is that for clustering a library with this many times fewer groups."""

type Matches = dict[int, list[int]]
"""By a group's label, the ids of the people who match it, by descending score."""


class People(NamedTuple):
    """The enrolled people."""

    ids: np.ndarray
    templates: np.ndarray
    """The templates of `EmbeddingScorer`."""

    def score_faces(self, features: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Score each row against the person with its id, or 0 if that person is not enrolled."""
        scores, rows = np.zeros(len(ids)), np.flatnonzero(np.isin(ids, self.ids))
        for batch in split_range(len(rows), _ROWS_PER_BATCH):
            templates = self.templates[np.searchsorted(self.ids, ids[rows[batch]])]
            scores[rows[batch]] = np.vecdot(features[rows[batch]].astype(np.float32), templates)
        return scores

    def find_matches(self, labels: np.ndarray, features: np.ndarray, threshold: float) -> Matches:
        batch_size = min(_SCORES_PER_BATCH // max(len(self.ids), 1) + 1, _ROWS_PER_BATCH)
        matches = defaultdict(list)
        for batch in split_range(len(features), batch_size):
            scores = features[batch].astype(np.float32) @ self.templates.T
            rows, columns = np.nonzero(scores >= threshold)
            order = np.argsort(-scores[rows, columns], kind="stable")
            pairs = labels[batch][rows[order]].tolist(), self.ids[columns[order]].tolist()
            for label, person in zip(*pairs, strict=True):
                matches[label].append(person)
        return dict(matches)

    def match_groups(self, space: FeatureSpace, means: np.ndarray) -> Matches:
        """`means` is from `update_groups`."""
        threshold = get_threshold(space, len(means) // _GROUPS_PER_PERSON)
        return self.find_matches(means["label"], means["mean"], threshold)


def create_example(space: FeatureSpace, photos: InMemoryPhotos) -> People:
    """Make a query of one face, under an id that no person has."""
    return People(np.array([-1]), EmbeddingScorer(space, photos).templates)


@dataclass(frozen=True)
class Recognizer:
    faces: LibrarySnapshot
    people: People
    matches: Matches
    names: Mapping[int, str]
    """Names by id, including people who have no enrolled photo."""

    def assign_people(self, once: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return each face's person id or 0, and its score. `once` limits a person to one a
        picture."""
        faces = self.faces
        is_named = np.isin(faces.people, [*self.names])
        people = np.where(is_named, faces.people, 0)
        scores = self.people.score_faces(faces.features, people)
        taken = {*zip(faces.pictures[is_named].tolist(), people[is_named].tolist(), strict=True)}
        is_open = ~is_named & faces.is_usable & np.isin(faces.labels, [*self.matches])
        candidates = self.list_candidates(np.flatnonzero(is_open), faces.labels, self.matches)
        indices, ids = np.array([*candidates], int).reshape(-1, 2).T
        candidate_scores = self.people.score_faces(faces.features[indices], ids)
        order = np.argsort(-candidate_scores, kind="stable")
        columns = (
            column[order].tolist()
            for column in (indices, faces.pictures[indices], ids, candidate_scores)
        )
        for index, picture, person, score in zip(*columns, strict=True):
            if not people[index] and not (once and (picture, person) in taken):
                people[index], scores[index] = person, score
                taken.add((picture, person))
        return people, scores

    def list_candidates(
        self, indices: np.ndarray, labels: np.ndarray, matches: Matches
    ) -> Iterator[tuple[int, int]]:
        """(index, person) for each match of those faces' labels that was not rejected."""
        annotations = [self.faces.annotations[index] for index in indices.tolist()]
        references = {anchor for annotation in annotations for anchor in annotation.apart_from}
        with open_index(self.faces.path) as library:
            rows = library.read_faces(references, by="anchor")
            reference_annotations = library.annotations.read(references)
        # A rejection from a group also rejects the person whom that group matches.
        reference_people = {
            row.anchor: self.matches[label][0]
            for row in rows
            if (label := row.group or -row.id) in self.matches
        }
        for index, label, annotation in zip(
            indices.tolist(), labels[indices].tolist(), annotations, strict=True
        ):
            rejected = annotation.not_people + tuple(
                reference_people.get(anchor, 0)
                for anchor in annotation.apart_from
                # A reference that has since been rejected no longer represents the group.
                if reference_annotations.get(anchor, annotation).rejections < annotation.rejections
            )
            yield from ((index, person) for person in matches[label] if person not in rejected)
