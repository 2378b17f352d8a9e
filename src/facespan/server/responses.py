"""Results, pictures and refusals as HTTP responses."""

import io
from collections.abc import Mapping
from typing import Any

from PIL import Image
from starlette.responses import Response

from facespan.io.text import to_json

BUSY = (503, "busy", {"Retry-After": "1"})
PICTURE: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"image/jpeg": {}}}},
}
"""The arguments of a route that returns a JPEG."""
_JPEG_QUALITY = 88


def build_json_response(
    result: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Written as the command writes it. FastAPI's own JSON fails on file names that are no text."""
    return Response(to_json(result), status, headers, "application/json")


def build_error_response(
    status: int, text: str, headers: Mapping[str, str] | None = None
) -> Response:
    return build_json_response({"error": text}, status, headers)


def build_jpeg_response(image: Image.Image, headers: Mapping[str, str] | None = None) -> Response:
    """Encoded afresh, so that none of a file's metadata goes with it."""
    Image.frombytes(image.mode, image.size, image.tobytes()).save(
        file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY
    )
    return Response(file.getvalue(), headers=headers, media_type="image/jpeg")
