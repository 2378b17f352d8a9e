"""CFP's layout: `Protocol/Split/FP/01/same.txt` has indices into `Protocol/Pair_list_F.txt`."""

from pathlib import Path

from facespan._core.errors import InputError
from facespan.io.directories import list_children
from facespan.io.pairs.base import MAX_PAIRS, ListedPair
from facespan.io.tables import Row, locate_photo, read_rows

_SPLITS = ("FP", "FF")
"""Each letter is F for frontal photos or P for profiles."""


def read_split(directory: Path) -> list[ListedPair]:
    split = directory.resolve()
    if split.name not in _SPLITS:
        raise InputError(
            f"{directory}: a folder of pairs must be CFP's Protocol/Split/FP, for frontal against "
            "profile, or Protocol/Split/FF"
        )
    protocol = split.parent.parent
    lists = [_read_list(protocol / f"Pair_list_{letter}.txt") for letter in split.name]
    pairs = []
    for fold in filter(Path.is_dir, list_children(split)):
        for name, is_genuine in (("same.txt", True), ("diff.txt", False)):
            for row in read_rows(fold / name, MAX_PAIRS):
                sides = [*map(dict.get, lists, row.cells)]
                if len(row.cells) != 2 or None in sides:
                    raise InputError(f"{row.location}: expected two indices of the Pair_list files")
                first, second = (
                    locate_photo(" ".join(side.cells[1:]), [protocol], side.location)
                    for side in sides
                    if side
                )
                pairs.append(ListedPair(first, second, is_genuine, fold.name))
    return pairs


def _read_list(path: Path) -> dict[str, Row]:
    return {row.cells[0]: row for row in read_rows(path, MAX_PAIRS)}
