"""Detecting which of bob's forms a score file has, from its first line."""

import re
from typing import NamedTuple

import numpy as np

_ROLES_BY_COUNT = {
    2: ["label", "score"],
    4: ["claimed", "person", "probe", "score"],
    5: ["claimed", "model", "person", "probe", "score"],
}
_ROLES_BY_HEADING = {
    "probe_subject_id": "person",
    "bio_ref_subject_id": "claimed",
    "score": "score",
}
_PROBE_HEADINGS = ("probe_template_id", "probe_key")
_EXPECTED = "expected bob's CSV with its header, or two, four or five columns ending in the score"


class LayoutError(ValueError):
    """The line begins no form that is read."""


class Layout(NamedTuple):
    delimiter: str | None
    """None for any white space."""
    roles: list[str]
    """What each column holds; "" for one that is not needed."""
    has_header: bool


def parse_layout(line: str) -> Layout:
    delimiter = _detect_delimiter(line)
    cells = np.loadtxt([line], str, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
    words = [cell.strip().strip('"').lower() for cell in cells.tolist()]
    if "score" in words and len(_ROLES_BY_HEADING.keys() & words) > 1:
        return Layout(delimiter, _assign_roles(words), has_header=True)
    if words.count("label") == words.count("score") == 1 and not words[0].startswith("claim"):
        roles = [word if word in ("label", "score") else "" for word in words]
        return Layout(delimiter, roles, has_header=True)
    if len(words) == 1:
        raise LayoutError("one score a line does not say which kind; use --genuine and --impostor")
    has_header = words[-1] == "score"
    # Only the usual column order is read, so a header with another order is refused.
    is_reordered = has_header and len(words) > 2 and not words[0].startswith("claim")
    if len(words) not in _ROLES_BY_COUNT or is_reordered:
        raise LayoutError(_EXPECTED)
    return Layout(delimiter, _ROLES_BY_COUNT[len(words)], has_header)


def _assign_roles(headings: list[str]) -> list[str]:
    """bob's CSV may have its columns in any order, and more of them."""
    if missing := [heading for heading in _ROLES_BY_HEADING if heading not in headings]:
        raise LayoutError(f"the header lacks {missing[0]}")
    probes = [heading for heading in _PROBE_HEADINGS if heading in headings]
    roles = _ROLES_BY_HEADING | dict.fromkeys(probes[:1], "probe")
    return [roles.get(heading, "") for heading in headings]


def _detect_delimiter(line: str) -> str | None:
    """bob parts columns by spaces or commas, and spreadsheets by tabs or semicolons."""
    unquoted = re.sub(r'"[^"]*"', "x", line)  # What is quoted parts nothing.
    words = len(unquoted.split())
    if "\t" in unquoted:
        # Tabs alone part the columns if splitting at spaces too would give no known form.
        has_odd_cells = (" " in unquoted or "\t\t" in unquoted) and words not in (
            1,
            *_ROLES_BY_COUNT,
        )
        if has_odd_cells or "probe_subject_id" in line:
            return "\t"
    # Between spaced columns, a lone mark belongs to a name, or is a decimal comma.
    marks_part_columns = words == 1 or re.search(r"[,;]\s|\s[,;]|[,;].*[,;]", unquoted)
    return next((mark for mark in ";," if mark in unquoted and marks_part_columns), None)
