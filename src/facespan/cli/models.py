"""Fetching the pretrained models: when asked to, or when someone at a terminal agrees."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import facespan
from facespan._core.errors import InputError
from facespan.cli.output import ask, is_interactive, print_text, warn
from facespan.models.registry import DEFAULT_MODEL, MODELS, UNRESTRICTED_MODELS, list_files
from facespan.recognition.methods import DEFAULT


def download(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]…", help=f"By default, {' and '.join(UNRESTRICTED_MODELS)}."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="In place of the models folder.")
    ] = None,
) -> int:
    """Fetch the pretrained models, which everyday photos need."""
    print_text(f"The pretrained models are in {facespan.download(model, models=names or ())}.")
    return 0


def is_default_model(method: str | None, model: str | None) -> bool:
    """Whether these options leave it to the models directory which model is used."""
    return method in (None, DEFAULT) and model is None


def suggest_default_model(gallery: Path | None = None, current: str | None = None) -> None:
    """Warn of the limits of the `current` model or of none, and give the steps to the default."""
    from facespan.models.store import is_installed

    steps = [] if is_installed(DEFAULT_MODEL) else ["facespan download"]
    if gallery:
        steps.append(shlex.join(["facespan", "enroll", str(gallery), "--model", DEFAULT_MODEL]))
    cost = "Without the pretrained models, most people in everyday photos stay unknown"
    if current:
        cost = "Without the YuNet detector, small faces and profiles are not found"
    warn(f"{cost}; to fix that, run {', then '.join(f'`{step}`' for step in steps)}.")


def suggest_gallery_model(gallery: facespan.Gallery) -> None:
    engine = gallery.model()
    if engine.settings.method == DEFAULT and not engine.snapshot.vector_ids:
        model = engine.enrolled.model
        if not (model and model.detector):
            suggest_default_model(gallery.path, engine.settings.model)


def ensure_default_model() -> None:
    """Offer or suggest the default model, for a command without a gallery."""
    from facespan.models.store import find_model

    if not offer_model() and not ((model := find_model(None)) and model.detector):
        suggest_default_model(current=model.name if model else None)


def offer_model(name: str = DEFAULT_MODEL) -> bool:
    """Whether the models directory has this model, after an offer to fetch it."""
    from facespan.models.store import is_installed

    if is_installed(name):
        return True
    if not is_interactive():
        return False
    megabytes = sum(file.megabytes for file in list_files(name))
    is_restricted = bool(MODELS[name].terms)
    choices = "It is for non-commercial use only. [y/N]" if is_restricted else "[Y/n]"
    answer = ask(f"Fetch the pretrained model {name} ({megabytes:.0f} MB)? {choices} ")
    if answer in ("y", "yes") or (answer == "" and not is_restricted):
        try:
            facespan.download(models=name)
        except InputError as error:
            raise InputError(f"{error}. To go on without the model, answer n") from None
        return True
    return False
