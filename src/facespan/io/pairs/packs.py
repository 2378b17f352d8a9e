"""InsightFace's `.bin` packs: a pickle of encoded, aligned faces, and a label for each two."""

from collections import Counter
from itertools import batched, pairwise
from pathlib import Path
from typing import Any

from facespan._core.errors import InputError, UnreadableError, truncate_text
from facespan._core.restricted_pickle import RestrictedUnpickler
from facespan.io.pairs.base import USUAL_FOLD_COUNT, ListedPair
from facespan.io.sources import MAX_BYTES, PhotoBytes, open_binary


class _Array:
    """A placeholder for a NumPy array, scalar or type, so that no NumPy code runs on the pickle."""

    def __init__(self, *arguments: Any) -> None:
        self.content = next(
            (value for value in arguments if isinstance(value, bytes | bytearray)), b""
        )
        self._fields = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.content, self._fields = state[-1], state

    @property
    def item_size(self) -> int:
        (length,) = next(field for field in self._fields if isinstance(field, tuple))
        return len(self.content) // length


def _encode_bytes(text: str, encoding: str) -> bytes:
    """Python 3 writes bytes in this way under protocol 2."""
    return text.encode("latin-1")


_CONSTRUCTORS: dict[str, Any] = {
    "_codecs.encode": _encode_bytes,
    "numpy.dtype": _Array,
    "numpy.ndarray": _Array,
    **{
        f"numpy.{package}.{name}": _Array
        for package in ("core", "_core")
        for name in ("multiarray._reconstruct", "multiarray.scalar", "numeric._frombuffer")
    },
}


def is_pack(path: Path) -> bool:
    return path.suffix.lower() == ".bin"


def read_pack(path: Path) -> list[ListedPair]:
    """Its folds are ten runs of consecutive pairs."""
    with open_binary(path) as file:
        content = file.read(MAX_BYTES)
    try:
        images, labels = RestrictedUnpickler(content, _CONSTRUCTORS).load()
        images = [bytes(memoryview(getattr(image, "content", image))) for image in images]
        if isinstance(labels, _Array):
            labels = [
                _Array(bytes(item))
                for item in batched(labels.content, labels.item_size, strict=True)
            ]
        labels = [*map(_parse_label, labels)]
    except Exception as error:  # A damaged pickle raises nearly anything.
        cause = f"not a pack of InsightFace's, or a damaged one ({truncate_text(str(error), 120)})"
        raise UnreadableError(path, cause) from None
    if len(images) != 2 * len(labels):
        raise InputError(f"{path}: expected two images for each of {len(labels):,} labels")
    photos: dict[bytes, PhotoBytes] = {}
    for number, image in enumerate(images, start=1):
        photos.setdefault(image, PhotoBytes(image, f"{path.name}, image {number}"))
    # Some packs have all true pairs first, and then each kind is divided on its own.
    is_sorted = sum(a != b for a, b in pairwise(labels)) == 1
    pairs, counts, seen = [], Counter(labels), Counter[bool]()
    for index, label in enumerate(labels):
        position = seen[label] / counts[label] if is_sorted else index / len(labels)
        first, second = (photos[image] for image in images[2 * index : 2 * index + 2])
        pairs.append(ListedPair(first, second, label, int(USUAL_FOLD_COUNT * position + 1e-9)))
        seen[label] += 1
    return pairs


def _parse_label(label: Any) -> bool:
    value = int.from_bytes(label.content, "little") if isinstance(label, _Array) else label
    if value not in (0, 1):
        raise ValueError(f"a label is {value!r}")
    return bool(value)
