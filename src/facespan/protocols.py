"""Evaluation protocols, as plain functions of labels. Each gives a list of splits of indices.

A person's photos count in the order in which they come. Lists of `Split` work as scikit-learn's
`cv=`.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from facespan._core.errors import InputError


class Split(NamedTuple):
    """The positions of the photos to enrol, and of the probes."""

    train: np.ndarray
    test: np.ndarray


class ThreeWaySplit(NamedTuple):
    """The threshold is set on `evaluation` and judged on `test`."""

    train: np.ndarray
    evaluation: np.ndarray
    test: np.ndarray


class LausanneSplit(ThreeWaySplit):
    """Here only the impostors make false claims; a client claims no identity but their own."""


def first_k(labels: ArrayLike, k: int) -> list[Split]:
    """Enrol each person's first `k` photos, and probe with the rest.

    Parameters
    ----------
    labels : array of shape (n_photos,)
        The person in each photo.
    k : int
    """
    return [_split_at(_rank_photos(labels), k)]


def random_k(labels: ArrayLike, k: int, repeats: int = 10, seed: int = 0) -> list[Split]:
    """Enrol `k` photos of each person at random, several times over.

    Parameters
    ----------
    labels : array of shape (n_photos,)
        The person in each photo.
    k : int
    repeats : int, default 10
        The number of random splits.
    seed : int, default 0
    """
    rng = np.random.default_rng(seed)
    return [_split_at(_rank_photos(labels, rng), k) for _ in range(repeats)]


def open_set(
    labels: ArrayLike, k: int, repeats: int = 10, seed: int = 0, strangers: float = 0.4
) -> list[ThreeWaySplit]:
    """Enrol `k` random photos of some people, and hold the others out as strangers.

    Half of the strangers set the threshold. The other half, and the enrolled people's other
    photos, judge it.

    Parameters
    ----------
    labels : array of shape (n_photos,)
        The person in each photo.
    k : int
    repeats : int, default 10
        The number of random splits.
    seed : int, default 0
    strangers : float, default 0.4
        The fraction of the people who are held out.
    """
    rng, labels = np.random.default_rng(seed), np.asarray(labels)
    people = np.unique(labels)
    half = max(1, round(len(people) * strangers / 2))
    if len(people) <= 2 * half:
        raise InputError(f"An open set needs people to enrol and two strangers, got {len(people)}.")
    splits = []
    for _ in range(repeats):
        order = rng.permutation(people)
        setting, known = np.isin(labels, order[:half]), np.isin(labels, order[2 * half :])
        enrolled = np.flatnonzero(known)[_split_at(_rank_photos(labels[known], rng), k).train]
        test = np.setdiff1d(np.flatnonzero(~setting), enrolled)
        splits.append(ThreeWaySplit(enrolled, np.flatnonzero(setting), test))
    return splits


def verification(labels: ArrayLike, k: int, evaluation: int = 2) -> list[ThreeWaySplit]:
    """Train on the first `k` photos, set the threshold on the next few, and test on the rest.

    Parameters
    ----------
    labels : array of shape (n_photos,)
        The person in each photo.
    k : int
    evaluation : int, default 2
        The number of photos that set the threshold.
    """
    positions = _rank_photos(labels)
    train, rest = _split_at(positions, k)
    seen, test = _split_at(positions, k + evaluation)
    return [ThreeWaySplit(train, np.intersect1d(rest, seen), test)]


def orl_verification(labels: ArrayLike) -> list[ThreeWaySplit]:
    """The paper's: train on photos 1–2, evaluate on 1–4 (those two included), test on the rest.

    Parameters
    ----------
    labels : array of shape (n_photos,)
        The person in each photo.
    """
    ((train, evaluation, test),) = verification(labels, 2, 2)
    return [ThreeWaySplit(train, np.union1d(train, evaluation), test)]


def lausanne(
    labels: ArrayLike,
    configuration: int,
    evaluation_impostors: Collection[Any],
    test_impostors: Collection[Any],
) -> list[ThreeWaySplit]:
    """XM2VTS's protocol, configuration 1 or 2. Everyone not listed as an impostor is a client.

    Each person has eight photos, in order: two shots in each of four sessions.

    Parameters
    ----------
    labels : array of shape (n_photos,)
        The person in each photo.
    configuration : 1 or 2
    evaluation_impostors : collection of labels
    test_impostors : collection of labels
    """
    labels = np.asarray(labels)
    people, counts = np.unique(labels, return_counts=True)
    if configuration not in (1, 2):
        raise InputError(f"Expected Lausanne configuration 1 or 2, got {configuration!r}.")
    if (counts != 8).any():
        index = np.argmax(counts != 8)
        raise InputError(
            f"Lausanne needs 8 photos a person, but {people[index]} has {counts[index]}."
        )
    if absent := {*evaluation_impostors, *test_impostors} - {*people.tolist()}:
        raise InputError(f"These impostors are not in the data set: {sorted(absent)[:5]}")
    if twice := {*evaluation_impostors} & {*test_impostors}:
        raise InputError(f"These impostors are in both lists: {sorted(twice)[:5]}")
    setting, is_test_impostor = (
        np.isin(labels, [*ids]) for ids in (evaluation_impostors, test_impostors)
    )
    client = ~setting & ~is_test_impostor
    session, shot = np.divmod(_rank_photos(labels), 2)
    train = client & (session < 3) & (shot == 0 if configuration == 1 else session < 2)
    evaluation = setting | (client & (session < 3) & ~train)
    test = is_test_impostor | (client & (session == 3))
    return [LausanneSplit(*map(np.flatnonzero, (train, evaluation, test)))]


def _rank_photos(labels: ArrayLike, rng: np.random.Generator | None = None) -> np.ndarray:
    """Return each photo's index among its person's photos, shuffled if there is an `rng`."""
    _, person, counts = np.unique(labels, return_inverse=True, return_counts=True)
    order = np.lexsort((rng.random(len(person)) if rng else np.arange(len(person)), person))
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    return positions


def _split_at(positions: np.ndarray, k: int) -> Split:
    if k < 1:
        raise InputError(f"Expected at least one photo to enrol for each person, got {k}.")
    if not (positions >= k).any():
        raise InputError(f"Nobody has more than {k} photos, so none is left to test with.")
    return Split(np.flatnonzero(positions < k), np.flatnonzero(positions >= k))
