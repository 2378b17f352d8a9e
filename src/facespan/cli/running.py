"""The wrapper of every subcommand: logging, progress and the exit status."""

import logging
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import typer

from facespan._core.errors import MissingModelsError, describe_error
from facespan._core.progress import tracker
from facespan.cli.models import offer_model
from facespan.cli.output import warn

FAILED, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def wrap_command(command: Callable[..., int]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with _attach_log_handler():
                status = _run_with_models(command, arguments)
                sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            status = PIPE_CLOSED
        except KeyboardInterrupt:
            status = INTERRUPTED
        except Exception as error:  # Left alone, it would exit with 1: "not the same person".
            warn(_format_error(error))
            status = FAILED
        raise typer.Exit(status)

    return run


def _run_with_models(command: Callable[..., int], arguments: dict[str, Any]) -> int:
    try:
        return command(**arguments)
    except MissingModelsError as error:
        if not offer_model(error.model):
            raise
    return command(**arguments)


def _format_error(error: Exception) -> str:
    if text := describe_error(error):
        return f"Error: {text}"
    return "This is a fault in facespan; please report it.\n" + traceback.format_exc()


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@contextmanager
def _attach_log_handler() -> Iterator[None]:
    logger, handler = logging.getLogger("facespan"), _LogHandler()
    with ExitStack() as stack:
        # joblib warns of the work that it drops when we stop early.
        warnings.filterwarnings("ignore", ".*tasks.*(cancelled|not used)", module="joblib")
        # Pillow warns of broken metadata, and of sizes that are within our own limit.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        if sys.stderr.isatty():
            stack.callback(tracker.reset, tracker.set(_ProgressBars(stack).track))
        yield


class _ProgressBars:
    """One bar at a time, for the outermost loop; it is gone once that loop ends."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._busy = stack, False

    def track(self, items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        from rich.console import Console
        from rich.progress import Progress

        if self._busy:
            yield from items
            return
        bar = Progress(
            console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
        )
        self._stack.callback(bar.stop)
        self._busy = True
        try:
            with bar:
                yield from bar.track(items, total, description=description)
        finally:
            self._busy = False
