"""The field's files of pairs: lists in CSV, and those of LFW, CALFW, CFP and InsightFace."""

from pathlib import Path
from typing import NamedTuple

from facespan._core.errors import InputError
from facespan.io.pairs import calfw, cfp, labeled, lfw, packs
from facespan.io.pairs.base import MAX_PAIRS, NamedPhoto, Pair, assign_folds, infer_names
from facespan.io.tables import read_rows


class PairList(NamedTuple):
    pairs: list[Pair]
    has_folds: bool
    """Whether the file stated them."""
    is_aligned: bool = False
    """Whether each photo is a face on ArcFace's template."""


def read_pairs(
    path: Path, dataset: Path | None = None, group_column: str | None = None
) -> PairList:
    """`dataset` has the photos. Relative paths may also start at the list's directory."""
    directories, names, is_list = [*filter(None, [dataset]), path.parent], None, False
    if path.is_dir():
        listed = cfp.read_split(path)
    elif packs.is_pack(path):
        listed = packs.read_pack(path)
    elif not (rows := read_rows(path, 2 * MAX_PAIRS)):
        listed = []
    elif lfw.has_format(rows):
        listed, names = lfw.parse_rows(path, rows, dataset)
    elif calfw.has_format(rows):
        listed = calfw.parse_rows(rows, directories)
    else:
        listed, is_list = labeled.parse_rows(path, rows, directories, group_column), True
    if group_column and not is_list:
        raise InputError(f"{path}: it has no columns, so none is {group_column!r}; give `groups`")
    if len(listed) > MAX_PAIRS:
        raise InputError(f"{path}: more than the limit of {MAX_PAIRS:,} pairs")
    if len({pair.is_genuine for pair in listed}) < 2:
        raise InputError(f"{path}: expected both pairs of one person and pairs of two")
    names = names or infer_names(listed)
    pairs = [
        Pair(NamedPhoto(a, names[a]), NamedPhoto(b, names[b]), fold, is_genuine, group)
        for (a, b, is_genuine, _, group), fold in zip(listed, assign_folds(listed), strict=True)
    ]
    return PairList(pairs, len({pair.fold for pair in listed}) > 1, packs.is_pack(path))
