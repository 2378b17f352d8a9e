"""The command: it parses, calls and prints. Each subcommand imports what it needs as it runs."""

import gc
import sys
from importlib import import_module
from typing import Annotated
lazy from importlib import metadata

import typer

from facespan.cli import models
from facespan.cli.commands import (
    anonymization,
    embeddings,
    enrollment,
    experiments,
    library,
    recognition,
    serving,
)
from facespan.cli.running import wrap_command

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

for _command in (
    experiments.demo,
    models.download,
    enrollment.enroll,
    recognition.identify,
    recognition.verify,
    recognition.compare,
    anonymization.anonymize,
    embeddings.embed,
    embeddings.threshold,
    embeddings.calibrate,
    enrollment.info,
    enrollment.photos,
    enrollment.rename,
    enrollment.remove,
    library.scan,
    library.groups,
    library.name,
    library.unname,
    library.reject,
    library.ignore,
    enrollment.undo,
    library.find,
    library.tag,
    library.export,
    serving.serve,
    experiments.evaluate,
    experiments.metrics,
    experiments.reproduce,
):
    app.command()(wrap_command(_command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"facespan {metadata.version('facespan')}")
        raise typer.Exit


@app.callback()
def _facespan(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Face recognition that learns from a few photos per person, on a CPU, in seconds.

    Exit status: 0 done, or the same person; 1 not the same person; 2 an error or unreadable input.
    """


def _import_joblib() -> None:
    """Defer joblib's own imports, since a run on threads uses neither asyncio nor process pools."""
    mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    import_module("joblib.parallel")
    sys.set_lazy_imports(mode)


def main() -> None:
    # A short run is mostly imports, whose objects the collector would scan again and again.
    gc.set_threshold(100_000)
    _import_joblib()
    try:
        app(prog_name="facespan")
    finally:
        gc.freeze()
