"""The XMP files that lie beside photos, and the JSON files of Google Takeout."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from facespan._core.errors import InputError
from facespan._core.files import write_atomically
from facespan.io.media_types import RAW_SUFFIXES
from facespan.io.sources import open_binary
from facespan.io.xmp import MAX_BYTES

_MAX_TAKEOUT_STEM = 46
"""Takeout cuts a JSON file's name to this length, before any copy number and the extension."""


def find_sidecars(
    photos: Collection[str], short: bool = False, exists: Callable[[str], bool] = os.path.isfile
) -> dict[str, list[str]]:
    """For each photo the sidecar to write, and then any other that it has.

    That is `a.jpg.xmp`, or `a.xmp` if only that is there or it is asked for. Photos with one stem
    cannot share the short name, unless the other is a raw file.
    """
    parts = [*map(os.path.splitext, photos)]
    stems = Counter(stem for stem, suffix in parts if suffix.lower() not in RAW_SUFFIXES)
    sidecars = {}
    for photo, (stem, _) in zip(photos, parts, strict=True):
        bases = [photo, stem][:: -1 if short else 1] if stems[stem] == 1 else [photo]
        first, *rest = (next(filter(exists, (b + ".xmp", b + ".XMP")), None) for b in bases)
        others = [*filter(None, rest)]
        is_new = not first and (short or not others)
        sidecars[photo] = [*filter(None, [bases[0] + ".xmp" if is_new else first]), *others]
    return sidecars


def list_takeout_paths(photo: str) -> list[str]:
    """List the possible paths of a photo's Takeout metadata. `a(1).jpg` has `a.jpg(1).json`."""
    directory, name = os.path.split(photo)
    stem, suffix = os.path.splitext(name)
    number = match[0] if (match := re.search(r"\(\d+\)$", stem)) else ""
    original = stem.removesuffix(number).removesuffix("-edited") + suffix
    return [
        os.path.join(directory, f"{(base + extra)[:_MAX_TAKEOUT_STEM]}{copy}.json")
        for base, copy in dict.fromkeys([(name, ""), (original, number)])
        for extra in ("", ".supplemental-metadata")
    ]


def parse_takeout_names(content: bytes) -> list[str]:
    try:
        people = json.loads(content).get("people") or ()
        return [person["name"].strip() for person in people if person.get("name")]
    except ValueError, TypeError, LookupError, AttributeError, RecursionError:
        raise InputError("it is not the JSON of Google Takeout") from None


def read_sidecar(path: str) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open_binary(path) as file:
        return file.read(MAX_BYTES + 1)


def write_sidecar(path: str, content: bytes) -> None:
    target = Path(path).resolve()
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PermissionError(0, "it cannot be written", path)
    with write_atomically(target) as draft:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # It replaces the only copy of the user's other metadata.
        if target.exists():
            _copy_attributes(target, draft)


def _copy_attributes(source: Path, target: Path) -> None:
    """The owner, the group, the mode and the extended attributes, as far as is permitted."""
    status = source.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(target, *owner)
    with suppress(PermissionError):  # exFAT has none of them.
        shutil.copystat(source, target)
    os.utime(target)
