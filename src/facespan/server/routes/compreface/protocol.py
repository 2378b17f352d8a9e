"""CompreFace's conventions: uploads, error codes, ids, and `similarity`."""

import base64
import json
from enum import IntEnum
from math import sqrt
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from facespan._core.errors import InputError
from facespan.io.sources import PhotoBytes

PREFIX = "/api/v1"
_HIGHEST_NON_MATCH = 0.49


class ErrorCode(IntEnum):
    NO_FACES_FOUND = 28
    TOO_MANY_FACES = 31
    SUBJECT_NOT_FOUND = 42
    SUBJECT_ALREADY_EXISTS = 43
    EMBEDDING_NOT_FOUND = 44


class CompreFaceError(HTTPException):
    def __init__(self, code: ErrorCode, message: str) -> None:
        is_missing = code in (ErrorCode.SUBJECT_NOT_FOUND, ErrorCode.EMBEDDING_NOT_FOUND)
        super().__init__(404 if is_missing else 400, message)
        self.code = code


def compute_similarity(stranger_rate: float, stated_rate: float, is_match: bool) -> float:
    """0.5 at the stated rate, and 0.9 where 81 times fewer strangers would score as high.

    CompreFace's manual puts the threshold at 0.5, and most clients set a higher one. Whatever
    facespan would not name stays below 0.5.
    """
    similarity = 1 / (1 + sqrt(stranger_rate / stated_rate))
    return round(max(similarity, 0.5) if is_match else min(similarity, _HIGHEST_NON_MATCH), 5)


class Images(dict[str, PhotoBytes]):
    def __missing__(self, key: str) -> PhotoBytes:
        raise InputError(f"Expected `{key}` as a file of the form, or as Base64 in a JSON body")


async def _read_images(request: Request) -> Images:
    images = Images()
    if request.headers.get("content-type", "").lower().startswith("application/json"):
        try:
            for key, text in json.loads(await request.body()).items():
                images[key] = PhotoBytes(base64.b64decode(text.rpartition(",")[2]))
        except ValueError, AttributeError, RecursionError:
            raise InputError("Expected a JSON object whose values are images in Base64") from None
        return images
    async with request.form() as form:
        for key, value in form.items():
            if not isinstance(value, str):
                images[key] = PhotoBytes(await value.read(), value.filename)
    return images


UploadedImages = Annotated[Images, Depends(_read_images)]
