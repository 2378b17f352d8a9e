"""LFW's format: `name i j` for one person, and `name i name j` for two."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from facespan._core.errors import InputError, truncate_text
from facespan.io.listing import Entry, list_dataset
from facespan.io.media_types import PHOTO_SUFFIXES
from facespan.io.pairs.base import ListedPair, PairPhoto
from facespan.io.tables import Row
from facespan.io.text import normalize_name


def has_format(rows: Sequence[Row]) -> bool:
    """LFW's is the only format that names no file."""
    cells = [cell for row in rows[:10] for cell in row.cells]
    return not any("/" in cell or Path(cell).suffix.lower() in PHOTO_SUFFIXES for cell in cells)


def parse_rows(
    path: Path, rows: Sequence[Row], dataset: Path | None
) -> tuple[list[ListedPair], dict[PairPhoto, str]]:
    """Return the pairs, and each photo's name."""
    if dataset is None:
        raise InputError(f"{path}: pairs in LFW's format need the data set's folder too")
    rows, photos = [Row(row.location, [*filter(None, row.cells)]) for row in rows], _Photos(dataset)
    header = rows.pop(0).cells if _is_header(rows[0].cells) else []
    counts = [int(cell) for cell in header if cell.isdecimal()]
    fold_count, size = [1, *counts][-2:] if counts else (1, 0)
    if counts and len(rows) != 2 * fold_count * size:
        raise InputError(
            f"{path}: its first line promises {2 * fold_count * size:,} pairs, "
            f"and it has {len(rows):,}"
        )
    pairs, names = [], dict[PairPhoto, str]()
    for index, (location, cells) in enumerate(rows):
        if len(cells) not in (3, 4) or not (_is_number(cells[1]) and _is_number(cells[-1])):
            shown = truncate_text(" ".join(cells), 200)
            raise InputError(f"{location}: expected 'name i j' or 'name i name j', got {shown!r}")
        first = photos.find_photo(cells[0], cells[1], location)
        second = photos.find_photo(cells[2 if len(cells) == 4 else 0], cells[-1], location)
        names.update([first, second])
        fold = index // (2 * size) if fold_count > 1 else None
        pairs.append(ListedPair(first.path, second.path, first.name == second.name, fold))
    return pairs, names


def _is_number(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 10


def _is_header(cells: list[str]) -> bool:
    """The numbers of folds and of pairs of each kind in one, or else the columns' headings."""
    return all(map(_is_number, cells)) if len(cells) < 3 else not any(map(str.isdecimal, cells))


class _Photos:
    """An index of photos by person and by the number that ends the file's name."""

    def __init__(self, dataset: Path) -> None:
        self._dataset, self._entries = dataset, defaultdict(list)
        for entry in list_dataset(dataset):
            if number := re.search(r"\d{1,9}$", entry.path.stem):
                self._entries[normalize_name(entry.name), int(number[0])].append(entry)

    def find_photo(self, name: str, number: str, location: str) -> Entry:
        if len(entries := self._entries[normalize_name(name), int(number)]) != 1:
            count = "several photos" if entries else "no photo"
            raise InputError(
                f"{location}: {self._dataset} has {count} of {truncate_text(name)!r} "
                f"whose name ends in the number {int(number)}"
            )
        return entries[0]
