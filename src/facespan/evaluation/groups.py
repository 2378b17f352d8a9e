"""Error rates for each group of people, at one threshold for all."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facespan import metrics
from facespan._core.errors import InputError, truncate_text
from facespan.evaluation.claims import Claims, Fold
from facespan.io.pairs.base import Pair
from facespan.io.tables import find_column, get_cell, read_rows
from facespan.io.text import normalize_name
from facespan.reports.page import Section
from facespan.reports.tables import TextTable, format_percent

UNGROUPED = "(none)"
_MAX_GROUPS, _MAX_ROWS = 100, 1_000_000
_HEADINGS = {
    "rank1_error": "Rank-1 error",
    "fmr": "FMR",
    "fnmr": "FNMR",
    "fpir": "FPIR",
    "fnir": "FNIR",
}


class Trials(NamedTuple):
    """Each array has a row for each trial."""

    is_error: np.ndarray
    people: np.ndarray
    groups: np.ndarray


def read_groups(path: Path, column: str | None) -> dict[str, str]:
    """Read each person's group from a table whose column `name` has the people."""
    if not (rows := read_rows(path, _MAX_ROWS)):
        raise InputError(f"{path}: expected a table with the columns 'name' and 'group'")
    columns = [find_column(path, rows[0].cells, heading) for heading in ("name", column or "group")]
    groups: dict[str, str] = {}
    for row in rows[1:]:
        name, group = (normalize_name(get_cell(row, index)) for index in columns)
        if groups.setdefault(name, group) != group:
            raise InputError(f"{row.location}: {truncate_text(name)!r} is already in another group")
    return groups


def map_people(groups: Any, labels: Sequence[Any] | np.ndarray) -> dict[str, str]:
    """Each person's group, from a mapping by name or from a group for each of `labels`."""
    if not isinstance(groups, Mapping):
        if np.shape(groups) != (len(labels),):
            raise InputError(
                f"Expected `groups` by name, or one for each of {len(labels):,} labels"
            )
        pairs = dict.fromkeys(zip(map(str, labels), map(str, groups), strict=True))
        if len(groups := dict(pairs.keys())) < len(pairs):
            name = next(name for name, group in pairs if groups[name] != group)
            raise InputError(f"Expected one group for each person, but {name!r} is in several")
    known = {normalize_name(name): str(group) for name, group in groups.items()}
    people = {str(label): known.get(normalize_name(label)) or UNGROUPED for label in labels}
    if set(people.values()) == {UNGROUPED}:
        raise InputError(f"`groups` names none of these people, such as {next(iter(people))!r}")
    return people


def list_split_trials(
    folds: Sequence[Fold], thresholds: Sequence[float], groups: Mapping[str, str], is_open_set: bool
) -> Iterator[tuple[str, Trials]]:
    """A false claim counts for a group if both people are in it."""
    for fold, threshold in zip(folds, thresholds, strict=True):
        if (identities := fold.test.identities) is None:
            continue
        by_person = np.array([groups[name] for name in identities.people])
        if table := fold.test.to_table():
            known, strangers = (table.person[(table.truth >= 0) == kind] for kind in (True, False))
            is_wrong = metrics.ranks(table.scores, table.truth) > 1
            yield "rank1_error", Trials(is_wrong, known, by_person[known])
            if is_open_set:
                is_named, is_missed = metrics.open_set_errors(table.scores, table.truth, threshold)
                yield "fpir", Trials(is_named, strangers, by_person[strangers])
                yield "fnir", Trials(is_missed, known, by_person[known])
                continue
        names, numbers = np.unique(by_person, return_inverse=True)
        is_within = numbers[identities.person] == numbers[identities.claimed]
        claims = Claims(fold.test.scores[is_within], fold.test.is_genuine[is_within])
        people = identities.person[is_within]
        yield from _list_claim_trials(claims, threshold, people, names[numbers[people]])


def list_pair_groups(pairs: Sequence[Pair], groups: Any) -> list[str | None] | None:
    """Return each pair's group, from `groups` or the list's column. None marks a mixed pair."""
    if groups is None:
        return [p.group or UNGROUPED for p in pairs] if any(p.group for p in pairs) else None
    if not isinstance(groups, Mapping):
        raise InputError("With pairs, expected `groups` as a table or as a mapping by name")
    people = map_people(groups, [photo.name for pair in pairs for photo in pair[:2]])
    sides = ((people[pair.first.name], people[pair.second.name]) for pair in pairs)
    return [first if first == second else None for first, second in sides]


def list_pair_trials(
    pairs: Sequence[Pair], scores: np.ndarray, threshold: float, groups: Sequence[str | None]
) -> Iterator[tuple[str, Trials]]:
    rows = [index for index, group in enumerate(groups) if group]
    claims = Claims(scores[rows], np.array([pairs[row].is_genuine for row in rows], bool))
    people = np.array([pairs[row].first.name for row in rows])
    return _list_claim_trials(claims, threshold, people, np.array([groups[row] for row in rows]))


def _list_claim_trials(
    claims: Claims, threshold: float, people: np.ndarray, groups: np.ndarray
) -> Iterator[tuple[str, Trials]]:
    """A true claim without a face is refused, since a detector can fail one group more often."""
    is_accepted, is_scored = claims.scores >= np.float64(threshold), ~np.isnan(claims.scores)
    for key, rows in (("fmr", ~claims.is_genuine & is_scored), ("fnmr", claims.is_genuine)):
        is_error = is_accepted[rows] != claims.is_genuine[rows]
        yield key, Trials(is_error, people[rows], groups[rows])


def measure_groups(trials: Iterator[tuple[str, Trials]]) -> dict[str, dict[str, Any]]:
    """Return each group's rates, with their 95% intervals and numbers of trials."""
    by_rate: dict[str, list[Trials]] = {}
    for key, part in trials:
        by_rate.setdefault(key, []).append(part)
    figures: dict[str, dict[str, Any]] = {}
    for key, parts in by_rate.items():
        is_error, people, groups = map(np.concatenate, zip(*parts, strict=True))
        if len(names := np.unique(groups).tolist()) > _MAX_GROUPS:
            raise InputError(f"Expected at most {_MAX_GROUPS} groups, got {len(names):,}")
        for name in names:
            rows, group = groups == name, figures.setdefault(name, {"people": 0})
            group["people"] = max(group["people"], len(np.unique(people[rows])))
            group[key], group[f"{key}_trials"] = float(is_error[rows].mean()), int(rows.sum())
            group[f"{key}_interval"] = metrics.rate_interval(is_error[rows], people[rows])
    return dict(sorted(figures.items()))


def build_groups_section(method: str, figures: Mapping[str, Mapping[str, Any]]) -> Section:
    keys = [key for key in _HEADINGS if any(key in group for group in figures.values())]
    rows = [
        [name, f"{group['people']:,}", *(_format_rate(group, key) for key in keys)]
        for name, group in figures.items()
    ]
    text = (
        "All groups share one threshold. A false claim counts for a group if both people are in "
        "it. The ranges are 95% intervals, from resampling people."
    )
    header = ["Group", "People", *(_HEADINGS[key] for key in keys)]
    return Section(f"By group: {method}", text, TextTable(header, rows))


def _format_rate(group: Mapping[str, Any], key: str) -> str:
    if key not in group:
        return ""
    low, high = group[f"{key}_interval"]
    return f"{format_percent(group[key])}\n{100 * low:.1f}–{100 * high:.1f}"
