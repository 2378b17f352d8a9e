"""A log of requests. Paths and queries hold tokens and names, so it has only the route."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http import HTTPMethod
from pathlib import Path
from time import perf_counter
from typing import TextIO

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from facespan._core.errors import InputError

_LINE_START = b'{"time"'


class RequestLog:
    def __init__(self, app: ASGIApp, stream: TextIO) -> None:
        self._app, self._stream = app, stream

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter(), 500

        async def send_with_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_with_status)
        finally:
            record = {
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "method": scope["method"] if scope["method"] in HTTPMethod else None,
                "route": getattr(scope.get("route"), "path", None) or None,
                "status": status,
                "milliseconds": round(1000 * (perf_counter() - started), 1),
            }
            with suppress(OSError):  # A full disk must not stop the answers.
                print(json.dumps(record), file=self._stream, flush=True)


@contextmanager
def add_request_log(app: ASGIApp, path: Path | None) -> Iterator[ASGIApp]:
    """Append to `path`, or write to standard error if it is "-"."""
    if path is None or str(path) == "-":
        yield app if path is None else RequestLog(app, sys.stderr)
        return
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(len(_LINE_START)) != _LINE_START:
                raise InputError(f"{path}: exists and is not a request log; choose another name")
    with path.open("a", encoding="utf-8") as stream:
        yield RequestLog(app, stream)
