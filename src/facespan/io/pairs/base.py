"""Pairs of photos, whatever file they came from."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from facespan.io.sources import PhotoBytes

MAX_PAIRS = 100_000
USUAL_FOLD_COUNT = 10

type PairPhoto = Path | PhotoBytes


class ListedPair(NamedTuple):
    """A pair as its file states it."""

    first: PairPhoto
    second: PairPhoto
    is_genuine: bool
    fold: int | str | None = None
    group: str = ""


class NamedPhoto(NamedTuple):
    path: PairPhoto
    name: str


class Pair(NamedTuple):
    first: NamedPhoto
    second: NamedPhoto
    fold: int
    is_genuine: bool
    group: str = ""


def assign_folds(pairs: Sequence[ListedPair]) -> list[int]:
    """Return the stated folds. If there are fewer than two, assign ten, stratified by label."""
    stated = {fold: index for index, fold in enumerate(dict.fromkeys(p.fold for p in pairs))}
    if len(stated) > 1:
        return [stated[pair.fold] for pair in pairs]
    rotations = {label: cycle(range(USUAL_FOLD_COUNT)) for label in (False, True)}
    return [next(rotations[pair.is_genuine]) for pair in pairs]


def infer_names(pairs: Sequence[ListedPair]) -> dict[PairPhoto, str]:
    """Name each photo by its directory, or by its stem before a number, if the labels agree.

    Otherwise, each connected component of the genuine pairs is one person.
    """
    photos = [*dict.fromkeys(photo for pair in pairs for photo in pair[:2])]
    for get_name in (lambda path: path.parent.name, lambda path: path.stem.rpartition("_")[0]):
        names = {p: get_name(p) if isinstance(p, Path) else "" for p in photos}
        if all((names[pair.first] == names[pair.second]) == pair.is_genuine for pair in pairs):
            return names
    index = {photo: number for number, photo in enumerate(photos)}
    links = np.array([[index[p.first], index[p.second]] for p in pairs if p.is_genuine]).T
    graph = sparse.coo_array((np.ones(links.shape[1]), links), shape=(len(photos),) * 2)
    people = connected_components(graph, directed=False)[1]
    return {photo: f"person {person + 1}" for photo, person in zip(photos, people, strict=True)}
