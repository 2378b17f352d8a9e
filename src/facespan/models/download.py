"""Downloading the pretrained models."""

import bz2
import hashlib
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from facespan._core.errors import InputError, truncate_text
from facespan._core.files import write_atomically
from facespan._core.progress import track
from facespan.models.registry import MODELS, UNRESTRICTED_MODELS, PublishedFile, list_files
from facespan.models.store import StrPath, get_models_directory, is_intact

_CHUNK_BYTES, _MAX_FILE_BYTES = 2**16, 2**26
_TIMEOUT_SECONDS = 30


def download(folder: StrPath | None = None, *, models: str | Iterable[str] = ()) -> Path:
    """Fetch pretrained models from their makers, and return the folder that holds them.

    Files that are already there and intact are kept. `FACESPAN_MODELS_URL` names a mirror.

    Parameters
    ----------
    folder : path, optional
        By default, the models folder.
    models : str or iterable of str, optional
        Their names. By default, "sface" and "dlib", which are 66 MB in all. The terms of
        "edgeface", which is for non-commercial use, are logged before it is fetched.
    """
    names = [models] if isinstance(models, str) else [*models] or UNRESTRICTED_MODELS
    for name in names:
        if name not in MODELS:
            raise InputError(
                f"There is no model {truncate_text(str(name))!r}; choose from {', '.join(MODELS)}"
            )
    for terms in filter(None, (MODELS[name].terms for name in names)):
        logging.getLogger("facespan").warning(terms)
    directory = get_models_directory() if folder is None else Path(folder).expanduser()
    for file in dict.fromkeys(file for name in names for file in list_files(name)):
        if not is_intact(directory, file):
            directory.mkdir(parents=True, exist_ok=True)
            content = _fetch_file(file)
            with write_atomically(directory / file.name) as draft:
                draft.write_bytes(content)
    return directory


def _fetch_file(file: PublishedFile) -> bytes:
    import requests

    mirror = os.environ.get("FACESPAN_MODELS_URL", "").rstrip("/")
    url = f"{mirror}/{file.url.rpartition('/')[2]}" if mirror else file.url
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            if not response.ok:
                raise InputError(f"{file.name}: the server answered {response.status_code}")
            length = response.headers.get("Content-Length", "")
            chunk_count = -(-int(length) // _CHUNK_BYTES) if length.isdecimal() else None
            content = bytearray()
            for chunk in track(response.iter_content(_CHUNK_BYTES), file.name, chunk_count):
                content += chunk
                if len(content) > _MAX_FILE_BYTES:
                    break
    except requests.RequestException as error:
        # Its own message repeats the address, which may hold a mirror's password.
        raise InputError(
            f"{file.name}: could not be fetched ({type(error).__name__}); check the connection "
            "and try again, or set FACESPAN_MODELS_URL to a mirror that starts with https://"
        ) from None
    except OSError as error:  # requests raises this for a missing CA bundle.
        raise InputError(f"{file.name}: {error}; check REQUESTS_CA_BUNDLE") from None
    unpacked = _decompress(content) if url.endswith(".bz2") else bytes(content)
    if hashlib.sha256(unpacked).hexdigest() != file.sha256:
        raise InputError(
            f"{file.name}: what the server sent has the wrong SHA-256, and was not kept"
        )
    return unpacked


def _decompress(content: bytearray) -> bytes:
    """Empty if `content` is not bzip2 data."""
    try:
        return bz2.BZ2Decompressor().decompress(content, _MAX_FILE_BYTES)
    except OSError:
        return b""
