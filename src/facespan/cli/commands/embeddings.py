"""The subcommands for programs that keep embeddings, or that bring a network."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import facespan
from facespan._core.errors import InputError
from facespan.cli import formatting, options
from facespan.cli.output import Format, print_records, print_text, warn
from facespan.cli.running import FAILED


def embed(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PHOTO…", help="Photos, folders, or - for standard input.", readable=False
        ),
    ],
    cropped: options.Cropped = False,
    model: options.ModelChoice = None,
    min_face: options.MinFace = None,
    box: Annotated[
        list[str] | None,
        Option(metavar="L,T,R,B", help="A face from your own detector. It may be repeated."),
    ] = None,
    landmarks: Annotated[
        list[str] | None,
        Option(metavar="X,Y,…", help="A face's five points. It may be repeated."),
    ] = None,
) -> int:
    """Print each face's box, landmarks and embedding, as one JSON object a line."""
    from facespan.detection.regions import parse_regions
    from facespan.io.directories import list_photos
    from facespan.recognition.faces import Embedder

    embedder = Embedder.open(model, cropped, min_face, keeps_pictures=False)
    photos, errors = list_photos([*map(options.read_photo_argument, paths)]), []
    if box or landmarks:
        if len(photos) != 1:
            raise InputError("--box and --landmarks go with one photo")
        faces = embedder.embed_faces(photos[0], *parse_regions(box, landmarks))
        print_records([face.as_record() for face in faces], Format.JSON)
        return 0

    def generate_rows() -> Iterator[dict[str, Any]]:
        for faces in embedder.embed_photos(photos):
            if faces.error:
                errors.append(faces.error)
            elif not faces:
                warn(f"{faces.path}: no face was found")
            yield from (face.as_record() for face in faces)

    print_records(generate_rows(), Format.JSON)
    return FAILED if errors else 0


def threshold(
    model: Annotated[str, Argument(metavar="NAME|FOLDER", help="The embeddings' model.")],
    false_accept_rate: Annotated[
        float, Option(metavar="RATE", help="The most of false pairs that may match.")
    ] = 0.001,
    output: options.Output = Format.TABLE,
) -> int:
    """Print the threshold for comparing embeddings in your own database."""
    from facespan.recognition.faces import describe_threshold

    record = describe_threshold(model, false_accept_rate)
    if output == Format.TABLE:
        print_text(formatting.format_threshold(record))
    else:
        print_records([record], output)
    return 0


def calibrate(
    network: Annotated[Path, Argument(metavar="NETWORK.onnx", help="In ArcFace's convention.")],
    dataset: Annotated[Path, Argument(help="A folder per person, or a list of paths and names.")],
    output_directory: Annotated[
        Path, Option("--output", metavar="FOLDER", help="Pass it as --model afterwards.")
    ],
    false_accept_rate: Annotated[
        float, Option(metavar="RATE", help="The rate to check. A lower one needs more people.")
    ] = 0.001,
    output: options.Output = Format.TABLE,
) -> int:
    """Make a model of your own network, and report its rates on held-out people."""
    report = facespan.calibrate_model(
        network, dataset, output_directory, false_accept_rate=false_accept_rate
    )
    if output == Format.TABLE:
        print_text(formatting.format_calibration(report))
    else:
        print_records([asdict(report)], output)
    return 0
