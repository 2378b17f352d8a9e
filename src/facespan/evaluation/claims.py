"""Scored claims: what an experiment produces, and a score file holds."""

from dataclasses import dataclass, replace

import numpy as np

_MAX_CELLS = 50_000_000


@dataclass(frozen=True)
class Identities:
    """The people and the probe of each claim, as indices into `people` and `probes`."""

    person: np.ndarray
    claimed: np.ndarray
    probe: np.ndarray
    people: list[str]
    probes: list[str]


@dataclass(frozen=True)
class Table:
    """Claims as `facespan.metrics` takes them for identification."""

    scores: np.ndarray
    truth: np.ndarray
    person: np.ndarray
    """Each row's index into `Identities.people`. `claimed` has each column's."""
    claimed: np.ndarray


@dataclass(frozen=True)
class Claims:
    """Scores, with whether each claim is genuine and, if it is known, who made it."""

    scores: np.ndarray
    is_genuine: np.ndarray
    identities: Identities | None = None

    @classmethod
    def from_scores(cls, genuine: np.ndarray, impostor: np.ndarray) -> Claims:
        scores = np.concatenate([genuine, impostor])
        return cls(scores, np.arange(len(scores)) < len(genuine))

    @property
    def genuine(self) -> np.ndarray:
        return self.scores[self.is_genuine]

    @property
    def impostor(self) -> np.ndarray:
        return self.scores[~self.is_genuine]

    def negate_scores(self) -> Claims:
        return replace(self, scores=-self.scores)

    def to_table(self) -> Table | None:
        """Each probe's best score for each person; None unless every probe claims everyone."""
        if self.identities is None:
            return None
        claimed = np.flatnonzero(np.bincount(self.identities.claimed))
        shape = (len(self.identities.probes), len(claimed))
        if shape[0] * shape[1] > min(len(self.scores), _MAX_CELLS):
            return None
        columns = np.full(len(self.identities.people), -1)
        columns[claimed] = np.arange(len(claimed))
        cells = self.identities.probe * np.int64(shape[1]) + columns[self.identities.claimed]
        if not np.bincount(cells, minlength=shape[0] * shape[1]).all():
            return None
        scores = np.full(shape[0] * shape[1], np.nan, self.scores.dtype)
        np.fmax.at(scores, cells, self.scores)
        person = np.empty(shape[0], int)
        person[self.identities.probe] = self.identities.person
        return Table(scores.reshape(shape), columns[person], person, claimed)


@dataclass(frozen=True)
class Fold:
    """The claims of one split. The threshold is set on `evaluation`, if there is one."""

    test: Claims
    evaluation: Claims | None = None
    fit_seconds: float | None = None
    probe_seconds: float | None = None
