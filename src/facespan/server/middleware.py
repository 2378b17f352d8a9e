"""Authentication and limits, which apply before any of a request's body is read."""

import asyncio
from secrets import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from facespan.server.responses import BUSY, build_error_response

HEALTH_PATH = "/health"
MAX_UPLOAD = 64 * 2**20
MAX_QUEUED = 32
READ_TIMEOUT_SECONDS = 15
TOO_LARGE = f"The upload is larger than the limit of {MAX_UPLOAD >> 20} MB"

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; media-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # An erased face must not live on in the browser's cache.
}
_EXPIRED_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>facespan</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<h1>Open the new link</h1>
<p>This link is incomplete, or facespan has been started again since it was made. Open the link
that <code>facespan serve</code> printed in its terminal.</p>
<p>Your gallery is safe, and nothing in it has been lost.</p>"""


class SecurityMiddleware:
    """A program sends the token as a header. The page has it as the first part of its path, so
    that its relative links carry it: a cookie would also go to every other port of this host."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token, self._queued = app, token, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        has_body = scope["method"] in ("POST", "PUT")
        if response := self._check_request(scope, has_body):
            return await response(scope, receive, send_with_headers)
        self._queued += has_body
        try:
            return await self._app(scope, _add_timeout(receive), send_with_headers)
        finally:
            self._queued -= has_body

    def _check_request(self, scope: Scope, has_body: bool) -> Response | None:
        headers, prefix = Headers(scope=scope), f"/{self._token}"
        if scope["path"] == HEALTH_PATH and not has_body:
            return None
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        keys = bearer if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")
        if not any(_is_same(key, self._token) for key in keys):
            if not _is_same(f"{scope['path']}/"[: len(prefix) + 1], f"{prefix}/"):
                if "text/html" in headers.get("accept", ""):
                    return HTMLResponse(_EXPIRED_PAGE, 401, {"WWW-Authenticate": "Bearer"})
                text = "This needs the token: use the link that `facespan serve` printed"
                return build_error_response(401, text, {"WWW-Authenticate": "Bearer"})
            scope["root_path"] = prefix
        if _is_from_another_site(headers):
            return build_error_response(403, "Other sites may not use this gallery")
        if int(headers.get("content-length", 0)) > MAX_UPLOAD:
            return build_error_response(413, TOO_LARGE)
        return build_error_response(*BUSY) if has_body and self._queued >= MAX_QUEUED else None


def _add_timeout(receive: Receive) -> Receive:
    """Keep stalled uploads from filling the queue. After the body, `receive` only waits for the
    client to disconnect, which has no timeout."""
    has_more_body = True

    async def receive_with_timeout() -> Message:
        nonlocal has_more_body
        try:
            async with asyncio.timeout(READ_TIMEOUT_SECONDS if has_more_body else None):
                message = await receive()
        except TimeoutError:
            reason = f"The upload sent nothing for {READ_TIMEOUT_SECONDS} seconds"
            raise HTTPException(408, reason, {"Connection": "close"}) from None
        has_more_body = message.get("more_body", False)
        return message

    return receive_with_timeout


def _is_same(value: str, secret: str) -> bool:
    return compare_digest(value.encode(), secret.encode())


def _is_from_another_site(headers: Headers) -> bool:
    """Following a link to the page is fine. Browsers send no Sec-Fetch to plain HTTP on a LAN."""
    if headers.get("sec-fetch-site") == "same-origin":
        return False
    if "origin" in headers:
        return headers["origin"].partition("://")[2] != headers.get("host")
    return "sec-fetch-site" in headers and headers.get("sec-fetch-dest") != "document"
