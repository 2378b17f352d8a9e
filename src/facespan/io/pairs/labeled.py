"""A table with two paths and a label in each row, and perhaps a fold."""

from collections.abc import Sequence
from pathlib import Path

from facespan._core.errors import InputError, truncate_text
from facespan.io.media_types import PHOTO_SUFFIXES
from facespan.io.pairs.base import ListedPair
from facespan.io.tables import Row, find_column, get_cell, locate_photo

_LABELS = dict.fromkeys(["1", "1.0", "+1", "true", "yes", "same", "match", "genuine"], True)
_LABELS |= dict.fromkeys(["0", "0.0", "-1", "false", "no", "different", "diff", "impostor"], False)
_LABEL_HEADINGS = ("same", "issame", "is_same", "label", "match", "genuine", "target", "decision")
_FOLD_HEADINGS = ("fold", "fold_id", "split")
_INVERTED_HEADINGS = ("diff", "different", "is_different", "impostor", "mismatch")


def parse_rows(
    path: Path, rows: Sequence[Row], directories: Sequence[Path], group_column: str | None
) -> list[ListedPair]:
    start = next((i for i, row in enumerate(rows) if any(map(_is_path, row.cells))), 0)
    header, rows = rows[start - 1].cells if start else [], rows[start:]
    photo_columns = [index for index, cell in enumerate(rows[0].cells) if _is_path(cell)]
    if len(photo_columns) != 2:
        raise InputError(
            f"{rows[0].location}: expected two paths of photos and a label, "
            f"got {len(photo_columns)} paths"
        )
    group = find_column(path, header, group_column) if group_column else None
    others = [i for i in range(len(rows[0].cells)) if i not in (*photo_columns, group)]
    label, fold = _choose_columns(path, header, rows, others)
    pairs = []
    for row in rows:
        if (text := get_cell(row, label).casefold()) not in _LABELS:
            raise InputError(
                f"{row.location}: expected a label of 1 for one person or 0 for two, "
                f"got {truncate_text(text)!r}"
            )
        if fold is not None and not get_cell(row, fold):
            raise InputError(f"{row.location}: expected a fold, as the other rows have")
        first, second = (
            locate_photo(get_cell(row, column), directories, row.location)
            for column in photo_columns
        )
        fields = (None if column is None else get_cell(row, column) for column in (fold, group))
        pairs.append(ListedPair(first, second, _LABELS[text], next(fields), next(fields) or ""))
    return pairs


def _choose_columns(
    path: Path, header: Sequence[str], rows: Sequence[Row], columns: Sequence[int]
) -> tuple[int, int | None]:
    """Return the label's and the fold's columns. Without headings, their values decide."""
    headings = {i: header[i].casefold() if i < len(header) else "" for i in columns}
    if inverted := [heading for heading in headings.values() if heading in _INVERTED_HEADINGS]:
        raise InputError(f"{path}: {inverted[0]!r} may mean 1 for two people; give a column 'same'")
    folds = [column for column in columns if headings[column] in _FOLD_HEADINGS]
    labels = [column for column in columns if headings[column] in _LABEL_HEADINGS]
    rest = [column for column in columns if column not in folds]
    labels = labels or (rest if len(rest) == 1 else [])
    labels = labels or [
        column
        for column in rest
        if {_LABELS.get(get_cell(row, column).casefold()) for row in rows} == {True, False}
    ]
    if not header and len(columns) > 1:
        folds = [column for column in columns if column not in labels]
    if len(labels) != 1 or len(folds) > 1:
        raise InputError(
            f"{path}: it is not clear which column has the labels and which the folds; "
            "head them 'same' and 'fold'"
        )
    return labels[0], folds[0] if folds else None


def _is_path(cell: str) -> bool:
    return Path(cell).suffix.lower() in PHOTO_SUFFIXES
