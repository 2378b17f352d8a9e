"""Writing score files in the forms of bob and PyEER."""

import csv
import os
import re
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from facespan._core.errors import InputError
from facespan.evaluation.claims import Claims
from facespan.io.text import escape_controls, escape_formula

FORMS = ("csv", "four-column", "five-column", "two-column", "pair")
_HEADER = (
    "probe_template_id,probe_subject_id,probe_key,bio_ref_template_id,bio_ref_subject_id,score"
)


def write_scores(claims: Claims, path: str | os.PathLike[str], form: str = "csv") -> None:
    """Write claims as "csv", "four-column", "five-column", "two-column" or "pair".

    A pair goes to two files: `path` with -genuine and with -impostor in its name.

    Parameters
    ----------
    claims : Claims
    path : path
    form : str, default "csv"
        One of the layouts above.
    """
    path, identities, scores = Path(path), claims.identities, claims.scores.tolist()
    if form not in FORMS:
        raise InputError(f"Expected one of the forms {', '.join(FORMS)}, got {form!r}.")
    if form == "pair":
        for kind, values in (("genuine", claims.genuine), ("impostor", claims.impostor)):
            # PyEER has no notion of a failure, and would rank nan as a score.
            kept = values[~np.isnan(values)].tolist()
            _write(path.with_stem(f"{path.stem}-{kind}"), zip(kept), " ")
    elif form == "two-column":
        _write(path, zip(np.where(claims.is_genuine, 1, -1).tolist(), scores, strict=True), " ")
    elif identities is None:
        raise InputError(f"The {form} form needs to know who made each claim.")
    else:
        escape = escape_formula if form == "csv" else _quote_name
        people, probes = (
            np.array([escape(escape_controls(name).replace("\n", r"\n")) for name in ids], object)
            for ids in (identities.people, identities.probes)
        )
        person, claimed, probe = (
            people[identities.person],
            people[identities.claimed],
            probes[identities.probe],
        )
        if form == "csv":
            rows = zip(probe, person, probe, claimed, claimed, scores, strict=True)
            _write(path, chain([_HEADER.split(",")], rows), ",")
        else:
            models = [claimed] if form == "five-column" else []
            _write(path, zip(claimed, *models, person, probe, scores, strict=True), " ")


def _write(path: Path, rows: Any, delimiter: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)


def _quote_name(name: str) -> str:
    return re.sub(r'[\s%#",;]', lambda match: quote(match[0]), name)
