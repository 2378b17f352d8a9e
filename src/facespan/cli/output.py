"""Results on standard output, as a table, CSV or JSON. Users' text stays text in each."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from facespan._core.errors import InputError
from facespan.io.text import escape_controls, escape_formula, to_json
from facespan.reports.tables import TextTable

_PARAMETER = re.compile(
    "`(cropped|min_face|model|name|face|like|box|landmarks|keep|gallery|metadata|top_k|groups|group_column|threshold|fmr|distances)`"
)
"""The library's messages put parameters in backticks. The command prints them as options."""


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_text(text: str = "") -> None:
    print(_escape_text(text, sys.stdout.encoding), flush=True)


def warn(text: str) -> None:
    flagged = _PARAMETER.sub(lambda match: f"--{match[1].replace('_', '-')}", text)
    print(_escape_text(flagged, sys.stderr.encoding), file=sys.stderr)


def is_interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def ask(question: str) -> str | None:
    """The answer in lower case, or None at the end of the input."""
    print(question, end="", file=sys.stderr, flush=True)
    return answer.strip().lower() if (answer := sys.stdin.readline()) else None


def print_table(table: TextTable) -> None:
    print_text(str(table))


def print_records(
    records: Iterable[dict[str, Any]], form: Format, columns: Sequence[str] | None = None
) -> None:
    """Given `columns`, CSV is written as the records come, like JSON."""
    is_streamed = not isinstance(records, list)
    if form == Format.JSON:
        for record in records:
            print(to_json(record), flush=is_streamed)
        return
    if columns is None:
        records = list(records)
        columns = list(dict.fromkeys(key for record in records for key in record))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    for record in records:
        writer.writerow(map(_format_cell, map(record.get, columns)))
        if is_streamed:
            sys.stdout.flush()


def prepare_report(report: Path | None) -> None:
    """Fail before the work, not after it; and never let a slip put a report over a data file."""
    if report is None:
        return
    if report.is_dir() or (
        report.is_file()
        and report.stat().st_size
        and report.suffix.lower() not in (".html", ".htm")
    ):
        raise InputError(f"{report}: exists and is not a report; choose a name that ends in .html")
    report.parent.mkdir(parents=True, exist_ok=True)


def _escape_text(text: str, encoding: str | None = None) -> str:
    return (
        escape_controls(text)
        .encode(encoding or "utf-8", "backslashreplace")
        .decode(encoding or "utf-8")
    )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _format_cell(value: Any) -> Any:
    if isinstance(value, dict) or (isinstance(value, list) and not all(map(_is_number, value))):
        return to_json(value)
    if isinstance(value, tuple | list):
        return " ".join(map(str, value))
    return (
        escape_formula(_escape_text(value, sys.stdout.encoding))
        if isinstance(value, str)
        else value
    )
