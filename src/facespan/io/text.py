"""Text files, read by numbered line, and cells that stay text in a spreadsheet."""

import json
import math
import re
import unicodedata
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from facespan._core.errors import InputError, UnreadableError

MAX_LINE = 100_000
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ARCHIVES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"7z\xbc\xaf")
"""How gzip, bzip2, xz, zstd, zip and 7z files begin."""
_CONTROL_BYTES = re.compile(rb"[\x01-\x08\x0e-\x19]|\x00{4}")


def read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(MAX_LINE):
                if "\0" in line:
                    raise UnicodeError
                if len(line) == MAX_LINE:
                    raise InputError(f"{path}: a line is longer than {MAX_LINE:,} characters")
                yield line
    except UnicodeError:
        raise InputError(f"{path}: {_describe_content(path)}") from None
    except OSError as error:
        raise UnreadableError(path, error.strerror or str(error)) from None


def _describe_content(path: Path) -> str:
    """Why a file is not UTF-8 text."""
    head = b""
    if path.is_file():  # A pipe cannot be read twice.
        with path.open("rb") as file:
            head = file.read(1024)
    if head.startswith(_ARCHIVES):
        return "compressed, or a workbook; unpack it, or save it as CSV"
    if not head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and _CONTROL_BYTES.search(head):
        return "a binary file, not text; export its content as CSV"
    return 'not UTF-8 text; save it as UTF-8 ("CSV UTF-8")'


def normalize_name(name: object) -> str:
    """Normalize Unicode and white space: macOS stores a directory's "é" as two characters, and text
    copied from a page has no-break spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def fold_name(name: object) -> str:
    """Normalize the name and fold its case."""
    return normalize_name(unicodedata.normalize("NFD", str(name)).casefold())


def escape_controls(text: str) -> str:
    """Escape the characters that a terminal would interpret."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_formula(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def to_json(value: Any) -> str:
    """Serialize nested results. JSON has no infinity, so that becomes null."""
    return json.dumps(_to_builtins(value))


def _to_builtins(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list):
        return [*map(_to_builtins, value)]
    if isinstance(value, dict):
        return {key: _to_builtins(item) for key, item in value.items()}
    return _to_builtins(vars(value)) if is_dataclass(value) else value
