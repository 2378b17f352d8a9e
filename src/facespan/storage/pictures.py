"""A face as the gallery's file keeps it."""

import hashlib
import io
import os
import zlib
from math import prod
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from facespan._core.face import CROP_SHAPE, NO_BOX, NO_CROP, Face

VECTOR_PREFIX = "vector:"
"""The prefix of the digest of a face that was enrolled as an embedding."""
_JPEG_QUALITY = 90


class CorruptGalleryError(Exception):
    """The file is ours, but not as we wrote it."""


def compute_digest(face: Face) -> str:
    return hashlib.sha256(face.crop.tobytes()).hexdigest()


class StoredFace(NamedTuple):
    digest: str
    crop: bytes | None
    portrait: bytes | None
    source: bytes | None
    """The path in the file system's encoding, which need not be valid text."""
    embedding: bytes | None = None
    """In place of the pictures: the model's identifier, a zero byte, and float32 values."""

    @classmethod
    def from_face(cls, face: Face, source: str | None) -> Self:
        path = (source and os.fsencode(source)) or None
        if face.embedding is not None and face.is_vector:
            content = f"{face.model}\0".encode() + face.embedding.astype("<f4").tobytes()
            return cls(
                VECTOR_PREFIX + hashlib.sha256(content).hexdigest(), None, None, path, content
            )
        portrait = None
        if face.portrait is not None and not np.array_equal(face.portrait, face.crop):
            Image.fromarray(face.portrait).save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
            portrait = file.getvalue()
        crop = zlib.compress(face.crop.tobytes(), 1)
        return cls(compute_digest(face), crop, portrait, path)

    def to_face(self) -> Face:
        if self.embedding:
            model, _, values = self.embedding.partition(b"\0")
            return Face(
                NO_BOX, NO_CROP, embedding=np.frombuffer(values, "<f4"), model=model.decode()
            )
        pixels = zlib.decompressobj().decompress(self.crop or b"", prod(CROP_SHAPE))
        if hashlib.sha256(pixels).hexdigest() != self.digest or len(pixels) != prod(CROP_SHAPE):
            raise CorruptGalleryError("a photo does not match its checksum")
        portrait = None
        if self.portrait:
            portrait = np.asarray(Image.open(io.BytesIO(self.portrait), formats=["JPEG"]))
        crop = np.frombuffer(pixels, np.uint8).reshape(CROP_SHAPE)
        return Face((0, 0, *CROP_SHAPE[::-1]), crop, portrait=portrait)
