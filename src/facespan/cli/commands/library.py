"""The subcommands that sort a library of photos by person."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import facespan
from facespan._core.errors import InputError
from facespan.cli import formatting, options
from facespan.cli.models import suggest_gallery_model
from facespan.cli.output import Format, prepare_report, print_records, print_table, print_text, warn
from facespan.cli.running import FAILED
lazy from facespan.gallery import sheet


def scan(
    gallery: options.GalleryPath,
    folders: Annotated[
        list[Path] | None,
        Argument(help="By default, all that were scanned before.", readable=False),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Leave these paths out from now on. It may be repeated."),
    ] = None,
    include: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Forget an earlier --exclude.")
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Keep scanning as files arrive.")] = False,
    model: options.ModelChoice = None,
    min_face: options.MinFace = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Index the faces in a library of photos and videos. Later calls read only what has changed."""
    options.check_gallery_path(gallery)
    opened = facespan.Gallery(gallery, model=model, min_face=min_face)
    outcome = opened.scan(folders or (), exclude=exclude or (), include=include or ())
    suggest_gallery_model(opened)
    outcomes = chain([outcome], _skip_idle(outcome, opened.watch_folders()) if watch else ())
    if output == Format.TABLE:
        for outcome in map(_print_warnings, outcomes):
            print_text(formatting.format_scan(outcome))
    else:
        records = (_summarize(outcome, output) for outcome in map(_print_warnings, outcomes))
        print_records(records, output, [*_summarize(outcome, output)])
    return FAILED if outcome.errors else 0


def groups(
    gallery: options.GalleryPath,
    ignored: Annotated[bool, Option("--ignored", help="List the ignored groups instead.")] = False,
    ungrouped: Annotated[
        bool, Option("--ungrouped", help="List the faces that are in no group instead.")
    ] = False,
    report: options.FacesReport = None,
    output: options.Output = Format.TABLE,
) -> int:
    """List the unnamed people in the library, largest first."""
    if ignored and ungrouped:
        raise InputError("Choose either --ignored or --ungrouped")
    prepare_report(report)
    opened = facespan.Gallery(gallery)
    if ungrouped:
        faces = opened.list_ungrouped_faces()
        _print_faces(faces, output, "Every unnamed face is in a group.")
        if report:
            sheet.build_ungrouped_sheet(opened, faces).write(report)
            warn(f"Wrote {report}")
        return 0
    listed = opened.groups(ignored=ignored)
    if output != Format.TABLE:
        _print_faces([face for group in listed for face in group.faces], output)
    elif listed:
        print_table(formatting.tabulate_groups(listed))
    else:
        print_text(f"There are no {'ignored' if ignored else 'unnamed'} groups.")
    if report:
        sheet.build_group_sheet(opened, listed).write(report)
        warn(f"Wrote {report}")
    return 0


def name(
    gallery: options.GalleryPath,
    group: Annotated[int, Argument(help="Its number.")],
    name: Annotated[str, Argument(help="A new name, or that of someone who is enrolled.")],
    face: Annotated[bool, Option("--face", help="The number is the id of one face.")] = False,
) -> int:
    """Say who a group is, and enrol them from its best faces."""
    opened = facespan.Gallery(gallery)
    outcome = (opened.name_face if face else opened.name)(group, name)
    _print_warnings(outcome)
    named, added = (sum(counts.values()) for counts in (outcome.named, outcome.added))
    print_text(
        f"Named {formatting.format_count(named, 'face')} {name}, and enrolled {added} of them."
    )
    return 0 if named else FAILED


def unname(
    gallery: options.GalleryPath, name: Annotated[str, Argument(help="Whose name to take away.")]
) -> int:
    """Take a name away, and leave its faces as an unnamed group. Nothing is erased."""
    count = facespan.Gallery(gallery).unname_person(name)
    faces = formatting.format_count(count, "face")
    print_text(f"Took the name {name} away, from {faces} of the library too.")
    return 0


def reject(
    gallery: options.GalleryPath,
    faces: Annotated[list[int], Argument(help="Their ids, from `groups` or `find`.")],
) -> int:
    """Say "this is not them": put faces out of their person or their group."""
    for note in facespan.Gallery(gallery).reject(*faces):
        warn(note)
    print_text(f"Rejected {formatting.format_count(len(set(faces)), 'face')}.")
    return 0


def ignore(
    gallery: options.GalleryPath,
    groups: Annotated[list[int], Argument(help="Their numbers.")],
    undo: Annotated[bool, Option("--undo", help="List them again.")] = False,
) -> int:
    """Leave groups out of `groups` from now on."""
    facespan.Gallery(gallery).ignore(*groups, undo=undo)
    verb = "No longer ignoring" if undo else "Ignoring"
    print_text(f"{verb} {formatting.format_count(len(set(groups)), 'group')}.")
    return 0


def find(
    gallery: options.GalleryPath,
    names: Annotated[list[str] | None, Argument(help="All of whom a photo must show.")] = None,
    like: Annotated[
        Path | None, Option(metavar="PHOTO", help="Find the person in this photo.")
    ] = None,
    link: Annotated[
        Path | None, Option(metavar="FOLDER", help="Put links to the photos in this folder.")
    ] = None,
    report: options.FacesReport = None,
    output: options.Output = Format.TABLE,
) -> int:
    """List the library's photos that show these people."""
    prepare_report(report)
    opened = facespan.Gallery(gallery)
    faces = opened.find(
        *names or (), like=options.read_photo_argument(like) if like else None, link=link
    )
    _print_faces(faces, output, "No photos were found.")
    paths = {face.path for face in faces} if link else set()
    linked_count = sum(Path(path).exists() for path in paths)
    if link:
        warn(f"Linked {formatting.format_count(linked_count, 'photo')} in {link}")
    if report:
        sheet.build_search_sheet(opened, faces).write(report)
        warn(f"Wrote {report}")
    return FAILED if linked_count < len(paths) else 0


def tag(
    gallery: options.GalleryPath,
    short_names: Annotated[
        bool, Option("--short-names", help="Write a.xmp, as Adobe does, and not a.jpg.xmp.")
    ] = False,
) -> int:
    """Write the names as face regions in XMP sidecars. No photo is changed."""
    outcome = facespan.Gallery(gallery).tag(short_names=short_names)
    _print_warnings(outcome)
    print_text(f"Wrote {formatting.format_count(len(outcome.written), 'sidecar')}.")
    return FAILED if outcome.errors else 0


def export(
    gallery: options.GalleryPath,
    directory: Annotated[Path, Argument(help="It gets a folder for each person.")],
    copy: Annotated[bool, Option("--copy", help="Copy the files, and do not link them.")] = False,
) -> int:
    """Keep a folder of each person's photos up to date. It deletes only what it made."""
    outcome = _print_warnings(facespan.Gallery(gallery).export_photos(directory, copy=copy))
    counts = f"{outcome.unchanged:,} unchanged; {outcome.deleted:,} deleted"
    print_text(f"Added {formatting.format_count(outcome.added, 'file')} to {directory}; {counts}.")
    return FAILED if outcome.errors else 0


def _print_warnings[Outcome: Any](outcome: Outcome) -> Outcome:
    for message in (*outcome.errors, *outcome.notes):
        warn(message)
    return outcome


def _skip_idle(previous: facespan.Scan, scans: Iterable[facespan.Scan]) -> Iterator[facespan.Scan]:
    """Yield only the scans that changed something or reported a new problem."""
    for outcome in scans:
        problems = {*outcome.errors, *outcome.notes} - {*previous.errors, *previous.notes}
        if outcome.read or outcome.moved or outcome.deleted or problems:
            yield outcome
        previous = outcome


def _summarize(outcome: facespan.Scan, output: Format) -> dict[str, Any]:
    record: dict[str, Any] = {k: v for k, v in vars(outcome).items() if isinstance(v, int)}
    record |= {"named": sum(outcome.named.values()), "unreadable": len(outcome.errors)}
    paths = {"moves": outcome.moves, "deletions": outcome.deletions}
    return record | paths if output == Format.JSON else record


def _print_faces(faces: Sequence[facespan.LibraryFace], output: Format, if_none: str = "") -> None:
    if output != Format.TABLE:
        print_records([*map(vars, faces)], output, [f.name for f in fields(facespan.LibraryFace)])
    elif faces:
        print_table(formatting.tabulate_faces(faces))
    else:
        print_text(if_none)
