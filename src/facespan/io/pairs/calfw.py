"""CALFW's and CPLFW's format: two lines for each pair, each with a file and a label.

The label is 0 for two people. For one person, it is CALFW's fold, or in CPLFW always 1.
"""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from facespan._core.errors import InputError
from facespan.io.pairs.base import ListedPair
from facespan.io.tables import Row, locate_photo


def has_format(rows: Sequence[Row]) -> bool:
    return all(len(row.cells) == 2 and row.cells[1].isdecimal() for row in rows[:2])


def parse_rows(rows: Sequence[Row], directories: Sequence[Path]) -> list[ListedPair]:
    listed, labels = [], []
    for pair in batched(rows, 2):
        if len(pair) < 2 or not has_format(pair) or pair[0].cells[1] != pair[1].cells[1]:
            raise InputError(
                f"{pair[0].location}: expected this line and the next to hold a file each, and the "
                "same label, as in CALFW; for one pair a line, give two paths and a label"
            )
        first, second = (locate_photo(row.cells[0], directories, row.location) for row in pair)
        labels.append(pair[0].cells[1].lstrip("0"))
        listed.append(ListedPair(first, second, bool(labels[-1])))
    # The false pairs state no fold, and are divided among the folds in their order.
    folds, false_count, seen = [*dict.fromkeys(filter(None, labels))], labels.count(""), 0
    for index, label in enumerate(labels if folds else ()):
        listed[index] = listed[index]._replace(
            fold=label or folds[seen * len(folds) // false_count]
        )
        seen += not label
    return listed
