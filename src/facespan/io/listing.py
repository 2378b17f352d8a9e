"""The photos and the names of a data set, from its directories or from a list."""

import csv
import logging
import os
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from facespan._core.errors import InputError, UnreadableError, truncate_text
from facespan.io.directories import PHOTOS, has_kind, list_children, list_files
from facespan.io.media_types import PHOTO_SUFFIXES, MediaType, detect_media_type
from facespan.io.sources import describe_missing
from facespan.io.text import normalize_name, read_lines

_NAME_HEADINGS = ("name", "person", "label", "subject", "identity", "class")
_PATH_LIKE = re.compile(r"[/\\].*\.\w+$|\w\.[a-zA-Z]{3,4}$")


class Entry(NamedTuple):
    path: Path
    name: str


def list_dataset(path: str | os.PathLike[str]) -> list[Entry]:
    """A folder with one folder per person, or a list of paths and names."""
    path = Path(path)
    if not path.exists():
        raise UnreadableError(
            path, f"{describe_missing(path)}; for one person's photos, give `name`"
        )
    if not path.is_dir():
        if path.is_file() and detect_media_type(path) == MediaType.PHOTO:
            raise InputError(f"{path}: one photo, not a data set; to enrol it, give `name`")
        return _read_list(path)
    entries_inside = list_children(path)
    people = [child for child in entries_inside if child.is_dir()]
    entries = [Entry(photo, person.name) for person in people for photo in list_files(person)]
    if not entries:
        raise InputError(
            f"{path}: expected one folder of photos for each person inside it; "
            "to enrol the photos of one person, give `name`"
        )
    named = {entry.name for entry in entries}
    for child in entries_inside:
        if child.is_dir() and child.name not in named:
            logging.getLogger("facespan").warning(f"{child}: no photos in this folder")
        elif not child.is_dir() and has_kind(child, PHOTOS):
            logging.getLogger("facespan").warning(f"{child}: in nobody's folder; passed over")
    return entries


def _read_list(path: Path) -> list[Entry]:
    delimiter, first, header, row = _find_first_entry(path)
    path_column = next(i for i, cell in enumerate(row) if _is_photo_path(path, cell))
    name_column = _find_name_column(path, header, row, path_column)
    width = max(len(header), len(row))
    entries: list[Entry] = []
    spellings: dict[str, str] = {}
    for line, cells in _read_rows(path, delimiter):
        is_preamble = line < first and not (len(cells) > 1 and any(map(_PATH_LIKE.search, cells)))
        if is_preamble or (line > first and cells == header):
            continue
        location = f"{path}, line {line}"
        if len(cells) > width:
            raise InputError(
                f'{location}: too many cells; put "quotes" round a name with {delimiter!r}'
            )
        if len(cells) <= max(path_column, name_column) or not cells[name_column]:
            shown = truncate_text(delimiter.join(cells), 200)
            raise InputError(f"{location}: expected a path and a name, got {shown!r}")
        photo = _resolve_path(path, cells[path_column])
        if not photo.is_file():
            cause = describe_missing(cells[path_column], "no such photo")
            raise InputError(f"{location}: {cause}: {truncate_text(cells[path_column], 200)!r}")
        name = cells[name_column]
        entries.append(Entry(photo, spellings.setdefault(normalize_name(name), name)))
    return entries


def _find_first_entry(path: Path) -> tuple[str, int, list[str], list[str]]:
    """The delimiter under which a photo turns up soonest, that line, the row above, and the row."""
    candidates = []
    for delimiter in ";\t,":
        above: list[str] = []
        for line, cells in islice(_read_rows(path, delimiter), 50):
            if any(_is_photo_path(path, cell) for cell in cells):
                exists = any(_resolve_path(path, cell).is_file() for cell in cells)
                candidates.append(
                    ((line, len(cells) < 2, not exists), (delimiter, line, above, cells))
                )
                break
            above = cells
    if not candidates:
        raise InputError(f"{path}: expected lines of path;name, or a CSV of paths and names")
    return min(candidates, key=lambda pair: pair[0])[1]


def _find_name_column(path: Path, header: list[str], row: list[str], path_column: int) -> int:
    headings = ["" if i == path_column else cell.lower() for i, cell in enumerate(header)]
    named = [i for i, heading in enumerate(headings) if heading == "name"] or [
        i for i, heading in enumerate(headings) if heading in _NAME_HEADINGS or "name" in heading
    ]
    if len(named) == 1 and headings[named[0]] in _NAME_HEADINGS:
        return named[0]
    columns = zip_longest(header if path_column < len(header) else [], row)
    others = [i for i, cells in enumerate(columns) if any(cells) and i != path_column]
    if len(others) > 1:
        raise InputError(f"{path}: several columns could hold the names; head the right one 'name'")
    return others[0] if others else path_column + 1


def _read_rows(path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(read_lines(path), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any("\n" in cell for cell in row):
                raise csv.Error("a quote is not closed on its line")
            while cells and not cells[-1]:
                cells.pop()
            is_comment = cells and cells[0].startswith("# ")
            if cells and not is_comment:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from None


def _resolve_path(listing: Path, cell: str) -> Path:
    return listing.parent / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111


def _is_photo_path(listing: Path, cell: str) -> bool:
    photo = _resolve_path(listing, cell)
    return photo.suffix.lower() in PHOTO_SUFFIXES or photo.is_file()
