"""Options that several subcommands share."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from facespan._core.errors import InputError
from facespan.cli.output import Format
from facespan.models.registry import MODELS
from facespan.recognition.methods import METHODS

if TYPE_CHECKING:
    from facespan.io.sources import Photo

METHOD_NAMES = ", ".join(METHODS)

GalleryPath = Annotated[Path, Argument(metavar="GALLERY", help="The gallery's file.")]
OnePhoto = Annotated[
    Path,
    Argument(metavar="PHOTO", help="A photo of one person, an embedding, or - for standard input."),
]
Cropped = Annotated[bool, Option("--cropped", help="Each image is already one face.")]
Output = Annotated[Format, Option("--format", help="json is one object a line.")]
ReportPath = Annotated[
    Path | None, Option("--report", metavar="FILE", help="Write an HTML report.")
]
FacesReport = Annotated[
    Path | None, Option(metavar="FILE", help="Write an HTML page that shows the faces.")
]
ModelChoice = Annotated[
    str | None,
    Option(
        "--model",
        metavar="NAME|FOLDER",
        help=f"A pretrained model: {', '.join(MODELS)}, or a folder that holds one's files.",
    ),
]
MinFace = Annotated[
    int | None,
    Option(
        min=20,
        metavar="PIXELS",
        help="The smallest face to find. By default 24, or a fiftieth of the shorter side.",
    ),
]
StrangerRate = Annotated[
    float | None,
    Option(metavar="RATE", help="The most of strangers' faces that may get a name. At first 0.01."),
]
FalseAcceptRate = Annotated[
    float | None,
    Option(metavar="RATE", help="The most of false claims that may pass. At first 0.001."),
]
Port = Annotated[
    int | None, Option(min=0, max=65535, help="By default 8470, or any other if that is taken.")
]
Browser = Annotated[
    bool | None,
    Option("--browser/--no-browser", help="Open the page. By default, only from a terminal."),
]
ImpostorList = Annotated[
    Path | None, Option(metavar="FILE", help="For XM2VTS: a list of people's ids.")
]


def check_gallery_path(gallery: Path) -> None:
    if gallery.is_dir():
        raise InputError(f"{gallery}: a folder; the gallery's file comes first, then the photos")


def read_photo_argument(path: Path) -> Photo:
    """The path; or for "-", what is on standard input."""
    from facespan.io.sources import read_all

    return read_all(sys.stdin.buffer, "-") if str(path) == "-" else path


def read_sources(
    paths: Iterable[Path], model: str | None, *, is_one_person: bool = False
) -> list[Photo]:
    """Replace each file of embeddings by its rows. `model` is for rows that name none."""
    from facespan.io.embeddings import expand_embeddings

    return expand_embeddings(map(read_photo_argument, paths), model, is_one_person=is_one_person)


def read_source(path: Path, model: str | None) -> Photo:
    if len(sources := read_sources([path], model)) > 1:
        raise InputError(f"{path}: expected one embedding, got {len(sources):,}")
    return sources[0]
