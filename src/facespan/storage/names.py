"""People's names: trimmed, and found however their accents were encoded."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from numbers import Integral

from facespan._core.errors import InputError
from facespan.io.text import fold_name, normalize_name

MAX_NAME = 200


def is_valid(name: object) -> bool:
    """XMP sidecars are XML, which cannot hold U+FFFE or U+FFFF."""
    text = str(name).strip()
    unprintable = any(
        unicodedata.category(letter) in ("Cc", "Cs") or letter in "\ufffe\uffff" for letter in text
    )
    return isinstance(name, str | Integral) and 0 < len(text) <= MAX_NAME and not unprintable


def check_name(name: object) -> str:
    """Return the name without white space at its ends."""
    if not is_valid(name):
        raise InputError(
            f"Expected a name of 1 to {MAX_NAME} printable characters, got {str(name)[:60]!r}"
        )
    return str(name).strip()


def check_new_name(name: str) -> None:
    """Results call a stranger "unknown", so nobody new may have that name."""
    if fold_name(name) == "unknown":
        raise InputError(f"{name!r} is what a stranger is called; choose another name")


def describe_conflict(name: str, enrolled_name: str) -> str:
    return (
        f"{name!r} differs only in case from {enrolled_name!r}, but the faces do not match; "
        f"use {enrolled_name!r} if they are one person, and otherwise another name"
    )


class NameIndex:
    """Finds people among names."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._positions = names, defaultdict(list)
        for index, name in enumerate(names):
            self._positions[fold_name(name)].append(index)

    def has_name(self, name: str) -> bool:
        return fold_name(name) in self._positions

    def get_index(self, name: object) -> int:
        """Case matters only where a gallery of format 1 holds a name in several cases."""
        indices = self._positions.get(fold_name(name), [])
        for index in indices:
            if len(indices) == 1 or normalize_name(self._names[index]) == normalize_name(name):
                return index
        name = check_name(name)
        nearest = get_close_matches(fold_name(name), self._positions, cutoff=0)
        spellings = ", ".join(repr(self._names[self._positions[key][0]]) for key in nearest)
        suggestion = f"; the nearest names are {spellings}" if nearest else ""
        raise InputError(f"{name!r} is not enrolled{suggestion}")
