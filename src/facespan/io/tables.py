"""Delimited text, read by numbered row."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from facespan._core.errors import InputError, truncate_text
from facespan.io.text import MAX_LINE, read_lines

_OPEN_CELL = re.compile(r'(^|[\t;,]) *"([^"]|"")*+$')


class Row(NamedTuple):
    location: str
    """The file and the line, for messages."""
    cells: list[str]


def read_rows(path: Path, max_rows: int) -> list[Row]:
    """Skip blank lines and comments. A row is split at the last row's delimiter if it has that,
    and otherwise at its own, or at spaces."""
    rows: list[Row] = []
    preferred = ""
    for line, text in _read_records(path):
        if len(rows) > max_rows or line > 2 * max_rows:
            raise InputError(f"{path}: more than the limit of {max_rows:,} rows")
        unquoted = "".join(text.strip().split('"')[::2])
        delimiter = next((mark for mark in preferred + "\t;," if mark in unquoted), " ")
        cells = next(
            csv.reader([text.strip(" \r\n")], delimiter=delimiter, skipinitialspace=True), []
        )
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith(("#", "sep=")):
            rows.append(Row(f"{path}, line {line}", cells))
            preferred = delimiter.strip(" ")
    return rows


def _read_records(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, joined to the next ones while a quoted cell is open."""
    lines = enumerate(read_lines(path), start=1)
    for number, text in lines:
        is_quoted = _OPEN_CELL.search(text) and not text.startswith("#")
        while is_quoted and text.count('"') % 2:
            if not (following := next(lines, None)) or len(text) > MAX_LINE:
                raise InputError(f"{path}, line {number}: a quoted cell is never closed")
            text += following[1]
        yield number, text


def find_column(path: Path, header: Sequence[str], heading: str) -> int:
    headings = [cell.casefold() for cell in header]
    if headings.count(heading.casefold()) != 1:
        shown = truncate_text(", ".join(header), 200) or "none"
        raise InputError(
            f"{path}: expected one column headed {heading!r}; its headings are {shown}"
        )
    return headings.index(heading.casefold())


def get_cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def locate_photo(cell: str, directories: Sequence[Path], location: str) -> Path:
    """A path that is relative to exactly one of `directories`."""
    relative = Path(cell.replace("\\", "/")).expanduser()
    paths = {path.resolve(): path for d in directories if os.path.isfile(path := d / relative)}  # noqa: PTH113
    if len(paths) != 1:
        cause = "is in both" if paths else "is not a file in"
        locations = (" and " if paths else " or ").join(map(str, dict.fromkeys(directories)))
        raise InputError(f"{location}: {truncate_text(cell, 200)!r} {cause} {locations}")
    return next(iter(paths.values()))
