"""The subcommands that ask who is in a photo."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import facespan
from facespan._core.errors import InputError
from facespan.cli import formatting, options
from facespan.cli.models import ensure_default_model, is_default_model, suggest_gallery_model
from facespan.cli.output import Format, print_records, print_table, print_text, warn
from facespan.cli.running import FAILED
from facespan.recognition.methods import DEFAULT
lazy from facespan.reports.annotation import Annotator

if TYPE_CHECKING:
    from facespan.gallery.results import Identification, Verification


def identify(
    gallery: options.GalleryPath,
    paths: Annotated[
        list[Path] | None,
        Argument(
            help="Photos, videos, folders, embeddings, or - for standard input.", readable=False
        ),
    ] = None,
    camera: Annotated[
        int | None, Option(min=0, metavar="N", help="Watch this camera. The first is 0.")
    ] = None,
    stream: Annotated[
        str | None, Option(metavar="URL", help="Watch an RTSP, RTMP or HTTP stream.")
    ] = None,
    annotate: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Write copies of the photos with boxes and names."),
    ] = None,
    font: Annotated[
        Path | None, Option(metavar="FILE", help="A font for the names on the copies.")
    ] = None,
    top_k: Annotated[
        int | None, Option(min=1, metavar="N", help="Also give the N most similar people.")
    ] = None,
    cropped: options.Cropped = False,
    stranger_rate: options.StrangerRate = None,
    model: options.ModelChoice = None,
    min_face: options.MinFace = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Name each face in photos, folders, video or a live camera, or call it unknown."""
    from facespan.detection.subjects import CROPPED_HINT
    from facespan.gallery import media

    feeds = [source for source in (camera, stream) if source is not None]
    if len(feeds) + bool(paths) != 1:
        raise InputError("Give photos or videos, or else --camera N, or else --stream URL")
    if feeds and annotate:
        raise InputError("Only photos are annotated, not live video")
    if feeds and top_k:
        raise InputError("--top-k goes with photos and videos, not live video")
    opened = facespan.Gallery(
        gallery,
        cropped=cropped or None,
        stranger_rate=stranger_rate,
        model=model,
        min_face=min_face,
    )
    if not paths:
        return _watch(opened, facespan.Feed(feeds[0]), output)
    holds_crops = opened.model().decider.settings.cropped
    files = media.list_media(options.read_sources(paths, model))
    annotator = Annotator(annotate, font) if annotate else None
    statuses: Counter[str] = Counter()

    def generate_rows() -> Iterator[dict[str, Any]]:
        for result in media.identify_files(opened, files, annotator, top_k):
            statuses[result.status] += 1
            if result.error:
                warn(result.error)
            yield asdict(result)

    if output == Format.TABLE:
        print_table(formatting.tabulate_identifications(list(generate_rows())))
    else:
        kind = facespan.Appearance if any(map(media.is_video, files)) else facespan.Identification
        print_records(generate_rows(), output, _list_columns(kind, top_k))
    if not holds_crops and len(files) > 1 and 2 * statuses["no-face"] > len(files):
        warn(f"No face was found in most photos; {CROPPED_HINT} when you create the gallery.")
    if statuses["unknown"] or statuses["no-face"]:
        suggest_gallery_model(opened)
    return FAILED if statuses["unreadable"] or (annotator and annotator.failures) else 0


def _watch(gallery: facespan.Gallery, feed: facespan.Feed, output: Format) -> int:
    generate_rows = facespan.identify_stream(gallery, feed)
    suggest_gallery_model(gallery)
    warn(f"Watching {feed.name}. Press Ctrl-C to stop.")
    if output == Format.TABLE:
        for result in generate_rows:
            print_text(formatting.format_presence(result))
    else:
        print_records(map(asdict, generate_rows), output, _list_columns(facespan.Presence))
    return 0


def verify(
    gallery: options.GalleryPath,
    name: Annotated[str, Argument(help="Who it is said to be.")],
    photo: options.OnePhoto,
    cropped: options.Cropped = False,
    false_accept_rate: options.FalseAcceptRate = None,
    model: options.ModelChoice = None,
    min_face: options.MinFace = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Is this that person? Exits with 0 if so, and 1 if not."""
    opened = facespan.Gallery(
        gallery,
        cropped=cropped or None,
        false_accept_rate=false_accept_rate,
        model=model,
        min_face=min_face,
    )
    result = opened.verify(name, options.read_source(photo, model))
    if not result:
        suggest_gallery_model(opened)
    return _print_verification(result, output)


def compare(
    first: options.OnePhoto,
    second: options.OnePhoto,
    cropped: options.Cropped = False,
    method: Annotated[str, Option(help="default, or built-in.")] = DEFAULT,
    false_accept_rate: options.FalseAcceptRate = None,
    model: options.ModelChoice = None,
    min_face: options.MinFace = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Are these the same person? Exits with 0 if so, and 1 if not. Needs no gallery."""
    from facespan._core.embedding import infer_model

    a, b = (options.read_source(path, model) for path in (first, second))
    if is_default_model(method, model or infer_model([a, b])):
        ensure_default_model()
    rate = {} if false_accept_rate is None else {"false_accept_rate": false_accept_rate}
    result = facespan.compare(
        a, b, cropped=cropped, method=method, model=model, min_face=min_face, **rate
    )
    return _print_verification(result, output)


def _list_columns(kind: type[Identification], top_k: int | None = None) -> list[str]:
    """The keyword-only fields come last."""
    names = [field.name for field in sorted(fields(kind), key=lambda field: bool(field.kw_only))]
    return [name for name in names if top_k or name != "candidates"]


def _print_verification(result: Verification, output: Format) -> int:
    if output == Format.TABLE:
        print_text(formatting.format_verification(result))
    else:
        print_records([asdict(result)], output)
    return 0 if result.match else 1
