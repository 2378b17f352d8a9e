"""The subcommand that serves the page and the HTTP API."""

import sys
import webbrowser
from pathlib import Path
from threading import Thread
from typing import Annotated, Any

from typer import Option

from facespan._core.errors import import_extra
from facespan.cli import options
from facespan.cli.output import print_text, warn


def serve(
    gallery: options.GalleryPath,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: options.Port = None,
    browser: options.Browser = None,
    cropped: options.Cropped = False,
    model: options.ModelChoice = None,
    min_face: options.MinFace = None,
    log: Annotated[
        Path | None,
        Option(metavar="FILE", help="Append a line for each request; - is standard error."),
    ] = None,
) -> int:
    """Show a gallery in the browser, and answer over HTTP. It need not exist yet."""
    options.check_gallery_path(gallery)
    settings = {"cropped": cropped, "model": model, "min_face": min_face}
    return run_server(
        gallery,
        {key: value for key, value in settings.items() if value},
        host,
        port,
        browser,
        log=log,
    )


def check_extra() -> None:
    for module in ("fastapi", "uvicorn", "python_multipart"):
        import_extra(module, "Serving", "serve")


def run_server(
    gallery: Path,
    settings: dict[str, Any],
    host: str,
    port: int | None,
    browser: bool | None,
    sample: Path | None = None,
    log: Path | None = None,
) -> int:
    check_extra()
    from facespan.server import running
    from facespan.server.service import Service

    def print_link(address: str, link: str) -> None:
        print_text(link)
        warn(
            f"Serving {gallery} at the link above, whose last part is the token. "
            f"The API is at {address}/api. Press Ctrl-C to stop."
        )
        if browser or (browser is None and sys.stdout.isatty()):
            Thread(target=webbrowser.open, args=[link], daemon=True).start()

    running.serve(Service(gallery, settings, sample), host, port, print_link, log)
    return 0
