"""Stored embeddings: JSON as `facespan embed` prints it, and NumPy's .npy files."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facespan._core.embedding import Embedding
from facespan._core.errors import InputError, UnreadableError
from facespan._core.face import NO_BOX
from facespan.io.sources import Photo, PhotoBytes, get_path, get_title, open_binary

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".npy")
_PICKLE_SUFFIXES = (".pkl", ".pickle")
_NPY_MAGIC, _JSON_START = b"\x93NUMPY", re.compile(rb"(\xef\xbb\xbf)?\s*[\[{]")
_SPACE = re.compile(r"\s*")


class NamedEmbedding(NamedTuple):
    embedding: Embedding
    name: str | None


def is_embedding_file(source: Photo) -> bool:
    if isinstance(source, PhotoBytes):
        return source.content.startswith(_NPY_MAGIC) or bool(_JSON_START.match(source.content))
    is_path = isinstance(source, Path) and not source.is_dir()
    return is_path and Path(get_title(source)).suffix.lower() in (*_SUFFIXES, *_PICKLE_SUFFIXES)


def expand_embeddings(
    sources: Iterable[Photo], model: str | None = None, *, is_one_person: bool = False
) -> list[Photo]:
    expanded: list[Photo] = []
    for source in sources:
        if not is_embedding_file(source):
            expanded.append(source)
            continue
        rows = read_embeddings(source, model)
        if is_one_person and len({str(row.name) for row in rows if row.name}) > 1:
            cause = "its rows have different names, so they cannot be enrolled under one `name`"
            raise UnreadableError(get_title(source, "the request"), cause)
        expanded += (row.embedding for row in rows)
    return expanded


def select_embeddings(embeddings: Iterable[Embedding], number: int | None) -> list[Embedding]:
    """Keep one face of each photo: its only one, or face `number` from the left."""
    by_photo = defaultdict[str | int, list[Embedding]](list)
    for index, embedding in enumerate(embeddings):
        # A row that names no photo has the path of its own file.
        has_photo = embedding.box and embedding.path and not embedding.path.endswith(_SUFFIXES)
        by_photo[str(embedding.path) if has_photo else index].append(embedding)
    selected: list[Embedding] = []
    for faces in by_photo.values():
        boxes, title = sorted({face.box or NO_BOX for face in faces}), get_title(faces[0])
        if number is None and len(boxes) > 1:
            raise InputError(f"{title}: embeddings of {len(boxes)} faces; enrol one by `face`")
        if not 1 <= (position := 1 if number is None else number) <= len(boxes):
            raise InputError(f"{title}: there is no face {number} among {len(boxes)}")
        selected += (face for face in faces if (face.box or NO_BOX) == boxes[position - 1])
    return selected


def read_embeddings(source: Photo, model: str | None = None) -> list[NamedEmbedding]:
    """`model` is for rows that name none. It is never guessed, since lengths are not unique."""
    name = get_title(source, "the request")
    if Path(name).suffix.lower() in _PICKLE_SUFFIXES:
        cause = "a pickle, which could run code; save its vectors with numpy.save, or as JSON"
        raise UnreadableError(name, cause)
    with open_binary(source) as file:
        content = file.read()
    parse_rows = _parse_npy if content.startswith(_NPY_MAGIC) else _parse_json
    try:
        rows = [*parse_rows(content)]
    except UnicodeDecodeError:
        raise UnreadableError(name, "not UTF-8 text; save it as UTF-8") from None
    except (ValueError, EOFError, RecursionError) as error:
        raise UnreadableError(name, f"not embeddings as JSON or .npy ({error})") from None
    if not rows:
        raise UnreadableError(name, "it has no embeddings")
    embeddings = []
    for number, row in enumerate(rows, start=1):
        try:
            embeddings.append(_parse_row(row, model, get_path(source)))
        except InputError as error:
            raise UnreadableError(f"{name}, row {number}", str(error)) from None
    return embeddings


def _parse_npy(content: bytes) -> Iterator[Any]:
    yield from np.atleast_2d(np.load(io.BytesIO(content), allow_pickle=False))


def _parse_json(content: bytes) -> Iterator[Any]:
    """Parse concatenated JSON values. Each is a row, or a list of rows."""
    text, decoder, position = content.decode("utf-8-sig").strip(), json.JSONDecoder(), 0
    while position < len(text):
        value, position = decoder.raw_decode(text, position)
        position = _SPACE.match(text, position).end()  # type: ignore[union-attr]
        is_nested = isinstance(value, list) and all(isinstance(v, list | dict) for v in value)
        yield from value if is_nested else [value]


def _parse_row(row: Any, model: str | None, path: str | None) -> NamedEmbedding:
    fields = row if isinstance(row, dict) else {"embedding": row}
    if "embedding" not in fields:
        raise InputError("expected the key 'embedding'")
    if not (model := fields.get("model") or model):
        raise InputError(
            "its model is not stated; give `model`, which is dlib for face_recognition"
        )
    box, name = fields.get("box"), fields.get("name")
    box = (*box,) if isinstance(box, list) and [*map(type, box)] == [int] * 4 else None
    path = fields["path"] if isinstance(fields.get("path"), str) else path
    embedding = Embedding(fields["embedding"], model, path=path, box=box)
    return NamedEmbedding(embedding, name)
