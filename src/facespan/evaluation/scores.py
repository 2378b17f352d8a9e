"""Reading score files in the forms of bob and PyEER."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from facespan._core.errors import InputError, truncate_text
from facespan.evaluation.claims import Claims, Identities
from facespan.evaluation.score_layouts import LayoutError, parse_layout
from facespan.io.text import normalize_name, read_lines


def read_scores(path: str | os.PathLike[str]) -> Claims:
    """Read the file at `path` as bob's CSV or its two-, four- or five-column layout."""
    lines = _Lines(Path(path))
    first = lines.take()
    try:
        delimiter, roles, has_header = parse_layout(first)
    except LayoutError as error:
        raise lines.create_error(str(error)) from None
    first = lines.take() if has_header else first
    people: dict[str, int] = defaultdict(count().__next__)
    probes: dict[str, int] = defaultdict(count().__next__)
    codes = {"person": people, "claimed": people, "probe": probes}
    columns = lines.parse(first, delimiter, roles, codes)
    if "label" in columns:
        is_integral = (columns["score"] == np.rint(columns["score"])).all()
        if delimiter == "," and not has_header and is_integral and not columns["label"].all():
            raise InputError(
                f"{path}: a line such as 0,25 could be one score with a decimal comma; "
                "if it is a label and a score, add the header label,score"
            )
        if len(np.unique(columns["label"])) > 2:
            raise InputError(f"{path}: both 0 and -1 are used as labels; use one for impostors")
        return Claims(columns["score"], columns["label"] > 0)
    _warn_of_similar_ids(path, people)
    # A probe's name may repeat from person to person, as "1.pgm" does.
    keys = columns.get("probe", np.arange(len(columns["score"]))) * np.int64(len(people))
    distinct, probe_of = np.unique(keys + columns["person"], return_inverse=True)
    names = list(probes)
    labels = [names[key // len(people)] if names else str(key) for key in distinct.tolist()]
    identities = Identities(columns["person"], columns["claimed"], probe_of, list(people), labels)
    return Claims(columns["score"], identities.person == identities.claimed, identities)


def _warn_of_similar_ids(path: object, people: Iterable[str]) -> None:
    spellings = defaultdict(list)
    for name in people:
        spellings[unicodedata.normalize("NFKC", name).casefold()].append(truncate_text(name))
    if similar := [
        " and ".join(map(repr, group[:3])) for group in spellings.values() if len(group) > 1
    ]:
        logging.getLogger("facespan").warning(
            f"{path}: some ids differ only in case or width, such as {'; '.join(similar[:3])}. "
            "They were taken for different people, so claims between them count as impostors'."
        )


def read_score_pair(genuine: str | os.PathLike[str], impostor: str | os.PathLike[str]) -> Claims:
    """PyEER's two files: the score is the last thing on each line.

    Parameters
    ----------
    genuine : path
        The file of true claims' scores.
    impostor : path
        The file of false claims' scores.
    """
    arrays = []
    for path, kind in ((genuine, "genuine"), (impostor, "impostor")):
        lines = _Lines(Path(path), f"{kind} scores")
        first = lines.take()
        if re.fullmatch(r'"?\w*scores?"?', first.lower()):
            first = lines.take()
        arrays.append(
            lines.parse(first, None, [""] * (len(first.split()) - 1) + ["score"], {})["score"]
        )
    return Claims.from_scores(*arrays)


class _Lines:
    """A file's lines that hold data. It knows which it gave last, so that an error can name it."""

    def __init__(self, path: Path, kind: str = "scores") -> None:
        self._path, self._kind, self._number, self._line = path, kind, 0, ""
        self._rest = self._iter_data_lines()

    def _iter_data_lines(self) -> Iterator[str]:
        for number, line in enumerate(read_lines(self._path), start=1):
            if line.strip(",; \t\n") and not line.startswith(("# ", "#\n", "sep=")):
                self._number, self._line = number, line
                yield line

    def take(self) -> str:
        for line in islice(self._rest, 1):
            return line.strip(" \n")
        raise InputError(f"{self._path}: there are no {self._kind}")

    def create_error(self, problem: str) -> InputError:
        shown = self._line.strip()[:80]
        return InputError(f"{self._path}, line {self._number}: {problem}; got {shown!r}")

    def parse(
        self, first: str, delimiter: str | None, roles: list[str], codes: dict[str, dict[str, int]]
    ) -> dict[str, np.ndarray]:
        """The columns that have a role. Names become numbers through `codes`."""
        kinds = {"score": "f8", "label": "i1", **dict.fromkeys(codes, "i4")}
        dtype = np.dtype([(f"c{i}", kinds.get(role, "U1")) for i, role in enumerate(roles)])
        converters: dict[int | str, Any] = {
            i: cache(
                lambda name, known=codes[role]: known[normalize_name(name) or _raise_value_error()]
            )
            for i, role in enumerate(roles)
            if role in codes
        }
        if "label" in roles:
            converters[roles.index("label")] = cache(
                lambda text: int(float(text)) if float(text) in (1, 0, -1) else _raise_value_error()
            )
        try:
            rows = np.loadtxt(
                chain([first], self._rest),
                dtype,
                comments=None,
                delimiter=delimiter,
                quotechar='"',
                converters=converters,
                ndmin=1,
            )
        except InputError:
            raise
        except ValueError:
            if delimiter != "," and re.search(
                r'(^|[\s;"])[-+]?\d+,\d+(e[-+]?\d+)?"?\s*$', self._line, re.I
            ):
                raise self.create_error(
                    "the score has a decimal comma; write 0.25, not 0,25"
                ) from None
            shape = (
                "a label of 1, 0 or -1, then"
                if "label" in roles
                else f"{len(roles)} filled columns with"
            )
            raise self.create_error(
                f"expected {shape if len(roles) > 1 else 'just'} a score such as 0.25 or nan"
            ) from None
        columns = {role: rows[f"c{i}"] for i, role in enumerate(roles) if role in kinds}
        if np.isinf(columns["score"]).any():
            raise InputError(f"{self._path}: a score is infinite; write nan for a failure")
        return columns


def _raise_value_error() -> int:
    raise ValueError
