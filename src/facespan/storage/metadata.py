"""The JSON object that a caller may attach to each person."""

import json
from collections.abc import Mapping
from typing import Any

from facespan._core.errors import InputError

MAX_METADATA_BYTES = 4096


def format_metadata(metadata: Mapping[str, Any]) -> str:
    """Refuse what would not come back as it was given, such as a number as a key."""
    if not isinstance(metadata, Mapping):
        raise InputError(f"Expected `metadata` as a JSON object, got {type(metadata).__name__}")
    try:
        text = json.dumps(
            dict(metadata), allow_nan=False, ensure_ascii=False, separators=(",", ":")
        )
        size = len(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"Expected `metadata` that JSON can hold: {error}") from None
    if size > MAX_METADATA_BYTES:
        raise InputError(
            f"Expected `metadata` of at most {MAX_METADATA_BYTES:,} bytes, got {size:,}"
        )
    if json.loads(text).keys() != metadata.keys():
        raise InputError("Expected `metadata` whose keys are strings")
    return text


def parse_metadata(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else json.loads(text)
    except ValueError, RecursionError:
        raise InputError('Expected `metadata` as a JSON object, such as {"team": 4}') from None


def merge_metadata(source: str, target: str | None) -> str:
    """Where both have a key, the value of `target` stays."""
    return format_metadata(json.loads(source) | json.loads(target or "{}"))
