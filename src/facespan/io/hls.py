"""HLS over HTTPS. FFmpeg does not pass `ca_file` on to a playlist's segments, so they are fetched
with requests, which also reads no local file."""

from collections.abc import Mapping
from typing import Any

from facespan._core.errors import InputError


def open_playlist(
    av: Any, url: str, options: Mapping[str, str], timeout: tuple[float, float]
) -> Any:
    import requests

    def fetch(url: str, byte_range: str | None = None) -> requests.Response:
        if url.startswith("crypto"):
            raise InputError("its segments are encrypted with AES, which is read only over HTTP")
        headers = {"Range": byte_range} if byte_range else {}
        response = session.get(
            url, headers=headers, stream=True, timeout=timeout, verify=options["ca_file"]
        )
        if not response.ok:
            raise InputError(f"the server answered {response.status_code}")
        response.raw.decode_content = True
        return response

    def open_url(url: str, flags: int, extent: Mapping[str, str]) -> Any:
        end = int(extent.get("end_offset", 0))
        return fetch(url, f"bytes={extent.get('offset', 0)}-{end - 1}" if end else None).raw

    session = requests.Session()
    with fetch(url) as playlist:  # Segments are relative to where it redirects.
        url = playlist.url
    # FFmpeg's persistent connections need its own HTTP client.
    options = {**options, "http_persistent": "0", "http_multiple": "0"}
    return av.open(url, format="hls", options=options, timeout=timeout, io_open=open_url)
