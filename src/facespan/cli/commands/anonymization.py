"""The subcommand that hides faces."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import facespan
from facespan._core.errors import InputError
from facespan.cli import options
from facespan.cli.output import Format, print_records, print_table, warn
from facespan.cli.running import FAILED
from facespan.reports.tables import TextTable

if TYPE_CHECKING:
    from facespan.io.sources import Photo


def anonymize(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PHOTO…", help="Photos, folders, or - for standard input.", readable=False
        ),
    ],
    output_directory: Annotated[
        Path, Option("--output", metavar="FOLDER", help="For the copies. None is overwritten.")
    ],
    gallery: Annotated[
        Path | None, Option("--gallery", metavar="GALLERY", help="It has the people to keep.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="NAME", help="Leave them visible. It may be repeated.")
    ] = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Write copies of photos with every face covered, but those of the people to keep."""
    from facespan._core.jobs import map_files
    from facespan.gallery.anonymization import Anonymizer
    from facespan.io.copies import check_output_directory, encode_copy, write_copy
    from facespan.io.directories import list_photos
    from facespan.io.sources import get_path, get_title

    check_output_directory(output_directory)
    opened = None if gallery is None else facespan.Gallery(gallery)
    anonymizer, errors = Anonymizer.open(opened, keep or ()), []
    photos = list_photos([*map(options.read_photo_argument, paths)])

    def anonymize_photo(photo: Photo) -> tuple[tuple[bytes, str], int, list[str]]:
        image, hidden_count, kept = anonymizer.hide_faces(photo)
        return encode_copy(image, Path(get_title(photo))), hidden_count, kept

    def generate_rows() -> Iterator[dict[str, Any]]:
        results = map_files(anonymize_photo, photos, name=get_title, description="Anonymizing")
        for photo, result in zip(photos, results, strict=True):
            if isinstance(result, InputError):
                errors.append(result)
                warn(str(result))
                continue
            stem = "photo" if get_path(photo) == "-" else Path(get_title(photo)).stem
            copy = write_copy(output_directory, stem, *result[0])
            yield {
                "path": get_path(photo),
                "copy": str(copy),
                "hidden": result[1],
                "kept": result[2],
            }

    if output == Format.TABLE:
        rows = [
            [row["path"], row["copy"], str(row["hidden"]), ", ".join(row["kept"])]
            for row in generate_rows()
        ]
        print_table(TextTable(["File", "Copy", "Regions hidden", "Kept"], rows, (0, 1, 3)))
    else:
        print_records(generate_rows(), output, ["path", "copy", "hidden", "kept"])
    return FAILED if errors else 0
