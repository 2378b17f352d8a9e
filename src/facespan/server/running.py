"""Listening until Ctrl-C or SIGTERM. Requests in progress finish first."""

import ipaddress
import logging
import mimetypes
import os
import re
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from secrets import token_urlsafe
from urllib.parse import quote

import uvicorn

from facespan._core.errors import InputError
from facespan.server.app import create_app
from facespan.server.request_log import add_request_log
from facespan.server.service import Service
from facespan.storage.database import NoGalleryError

DEFAULT_PORT = 8470
_SWITCH_SECONDS = 0.0005
"""A question gives up the GIL hundreds of times, and beside a scan waits this long each time."""


def serve(
    service: Service,
    host: str,
    port: int | None,
    on_ready: Callable[[str, str], None],
    log: Path | None = None,
) -> None:
    """`on_ready` gets the server's address and the page's link, once requests are taken."""
    token = os.environ.get("FACESPAN_TOKEN") or token_urlsafe(24)
    if not re.fullmatch(r"(?!\.+$)[!-~]+", token):
        raise InputError("FACESPAN_TOKEN may hold only ASCII letters, digits and punctuation")
    with suppress(NoGalleryError):
        service.gallery.model()  # A file that is no gallery is refused now.
    with (
        closing(service),
        _open_socket(host, port) as listener,
        add_request_log(create_app(service, token), log) as app,
    ):
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            logging.getLogger("facespan").warning(
                "Other machines can reach this address, and plain HTTP shows them the token and "
                "the faces on the way; put a proxy with TLS in front."
            )
        if ipaddress.ip_address(address).is_unspecified:
            host = "localhost"
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        mimetypes.add_type("text/javascript", ".js")  # Windows' registry may override it.
        sys.setswitchinterval(_SWITCH_SECONDS)
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,  # Paths hold the token, and names.
            server_header=False,
        )
        server = uvicorn.Server(config)
        # Uvicorn passes the signal on once it has stopped, and the default would skip all clean-up.
        signal.signal(signal.SIGTERM, server.handle_exit)
        service.warm_up()
        on_ready(url, f"{url}/{quote(token, safe='')}/")
        server.run([listener])


def _open_socket(host: str, port: int | None) -> socket.socket:
    """If `port` is None, use the default port if it is free, and otherwise any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, DEFAULT_PORT if port is None else port), family=family
        )
    except OSError as error:
        if port is None:
            return _open_socket(host, 0)
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}") from None
    # Or each answer's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
