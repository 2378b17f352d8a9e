"""The subcommands that change a gallery, or show what it holds."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import facespan
from facespan._core.errors import InputError
from facespan.cli import formatting, options
from facespan.cli.models import is_default_model, offer_model, suggest_gallery_model
from facespan.cli.output import (
    Format,
    ask,
    is_interactive,
    prepare_report,
    print_records,
    print_table,
    print_text,
    warn,
)
from facespan.cli.running import FAILED

if TYPE_CHECKING:
    from facespan.io.sources import Photo


def enroll(
    gallery: options.GalleryPath,
    paths: Annotated[
        list[Path] | None,
        Argument(
            help="A folder per person, a list of paths and names, JSON of names and embeddings, "
            "or with --name, photos or embeddings.",
            readable=False,
        ),
    ] = None,
    name: Annotated[str | None, Option(help="Whose photos these are.")] = None,
    face: Annotated[
        int | None,
        Option(min=1, metavar="N", help="In one group photo, the Nth face from the left."),
    ] = None,
    metadata: Annotated[
        str | None, Option(metavar="JSON", help="With --name, an object that results repeat.")
    ] = None,
    cropped: options.Cropped = False,
    method: Annotated[str | None, Option(help=f"One of: {options.METHOD_NAMES}.")] = None,
    stranger_rate: options.StrangerRate = None,
    false_accept_rate: options.FalseAcceptRate = None,
    model: options.ModelChoice = None,
    min_face: options.MinFace = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Add people to a gallery. The first call creates it. With no PATHS, store new settings."""
    from facespan._core.embedding import infer_model
    from facespan.storage.metadata import parse_metadata

    options.check_gallery_path(gallery)
    paths = paths or []
    if face and (name is None or len(paths) != 1):
        raise InputError("--face goes with one photo and --name")
    if metadata is not None and name is None:
        raise InputError("--metadata goes with --name")
    opened = facespan.Gallery(
        gallery,
        cropped=cropped or None,
        method=method,
        stranger_rate=stranger_rate,
        false_accept_rate=false_accept_rate,
        model=model,
        min_face=min_face,
    )
    entries = [] if name is not None else [e for path in paths for e in _read_entries(path, model)]
    sources = (
        [photo for photo, _ in entries]
        if name is None
        else options.read_sources(paths, model, is_one_person=True)
    )
    if is_default_model(method, model or infer_model(sources)) and (method or not gallery.exists()):
        offer_model()
    if name is None:
        outcome = opened.enroll_all(entries)
    else:
        outcome = opened.enroll(name, sources, face=face, metadata=parse_metadata(metadata))
    for message in (*outcome.errors, *outcome.notes):
        warn(message)
    settings = opened.model().settings
    suggest_gallery_model(opened)
    if output == Format.TABLE:
        print_text(
            formatting.format_enrollment(
                outcome.added, formatting.format_method(settings.method, settings.model)
            )
        )
    else:
        rows = [{"name": name, "added": count} for name, count in outcome.added.items()]
        print_records(rows, output, ["name", "added"])
    return FAILED if outcome.errors else 0


def _read_entries(path: Path, model: str | None) -> Sequence[tuple[Photo, str]]:
    from facespan.io.embeddings import is_embedding_file, read_embeddings
    from facespan.io.listing import list_dataset

    if not is_embedding_file(source := options.read_photo_argument(path)):
        return list_dataset(path)
    rows = read_embeddings(source, model)
    for number, row in enumerate(rows, start=1):
        if row.name is None:
            raise InputError(f"{path}, row {number}: it has no key 'name'; add one, or give `name`")
    return [(embedding, name) for embedding, name in rows if name is not None]


def photos(
    gallery: options.GalleryPath,
    name: Annotated[str | None, Argument(help="Only this person's.")] = None,
    report: options.FacesReport = None,
    output: options.Output = Format.TABLE,
) -> int:
    """List the enrolled photos, each with the id that `remove --photo` takes."""
    from facespan.gallery.sheet import build_photo_sheet

    prepare_report(report)
    opened = facespan.Gallery(gallery)
    enrolled = opened.photos(name)
    if output == Format.TABLE:
        print_table(formatting.tabulate_photos(enrolled))
    else:
        columns = [field.name for field in fields(facespan.EnrolledPhoto)]
        print_records(map(asdict, enrolled), output, columns)
    if report:
        build_photo_sheet(opened, enrolled).write(report)
        warn(f"Wrote {report}")
    return 0


def remove(
    gallery: options.GalleryPath,
    names: Annotated[list[str] | None, Argument(help="Whom to erase.")] = None,
    photo: Annotated[
        list[int] | None, Option(metavar="ID", help="Erase one photo. It may be repeated.")
    ] = None,
    folder: Annotated[
        list[str] | None,
        Option(
            "--folder",
            metavar="FOLDER",
            help="Drop a scanned folder. It may be repeated.",
        ),
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first at a terminal.")] = False,
) -> int:
    """Erase people, photos or scanned folders, and all that was derived from them."""
    if not names and not photo and not folder:
        raise InputError("Say whom to erase, which photo with --photo ID, or a scanned --folder")
    opened = facespan.Gallery(gallery)
    face_count = opened.count_erased_faces(*names or ())
    faces = f"{formatting.format_count(face_count, 'face')} of the library"
    question = (
        f"This also erases {faces}, and cannot be undone. To correct a name, use `rename` or "
        "`unname` instead. Erase? [y/N] "
    )
    if face_count and not yes and is_interactive() and ask(question) not in ("y", "yes"):
        raise InputError("Nothing was erased")
    erased = opened.remove(*names or (), photo=photo or (), folder=folder or ())
    erased += [f"and {faces}"] if face_count else []
    photos = (f"photo {value}" for value in dict.fromkeys(photo or ()))
    indexes = (f"the index of {path}" for path in folder or ())
    print_text(f"Erased {', '.join([*photos, *indexes, *erased])}.")
    return 0


def rename(
    gallery: options.GalleryPath,
    old: Annotated[str, Argument(help="The name that is enrolled.")],
    new: Annotated[str, Argument(help="A new name, or that of someone to merge into.")],
) -> int:
    """Change a person's name, or merge them into someone else who is enrolled."""
    merged = facespan.Gallery(gallery).rename(old, new)
    print_text(f"Merged {old} into {new}." if merged else f"Renamed {old} to {new}.")
    return 0


def undo(gallery: options.GalleryPath) -> int:
    """Reverse the last change that was not an erasure. Run it again to go further back."""
    print_text(f"Reversed {facespan.Gallery(gallery).undo_change()}.")
    return 0


def info(gallery: options.GalleryPath, output: options.Output = Format.TABLE) -> int:
    """List a gallery's people, settings and expected error rates."""
    summary = facespan.Gallery(gallery).info()
    if output == Format.TABLE:
        print_table(formatting.tabulate_people(summary.people))
        print_text(f"\n{formatting.format_info(summary)}")
    elif output == Format.CSV:
        rows = [{"name": name, "photos": count} for name, count in summary.people.items()]
        print_records(rows, output, ["name", "photos"])
    else:
        print_records([asdict(summary)], output)
    return 0
