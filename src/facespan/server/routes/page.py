"""The calls that only the page makes. They are not part of the documented API."""

import json
import mimetypes
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi import Path as PathParameter
from fastapi.responses import FileResponse, StreamingResponse
from natsort import natsorted
from pydantic import Field

from facespan._core.errors import UnreadableError
from facespan.gallery.label_validation import validate_labels
from facespan.gallery.media import is_video
from facespan.io.directories import is_hidden
from facespan.io.photos import read_preview
from facespan.io.video import read_frame
from facespan.library.catalog import parse_photo_id
from facespan.library.snapshot import find_file
from facespan.models.registry import DEFAULT_MODEL, list_files
from facespan.server.archive import stream_archive
from facespan.server.middleware import MAX_UPLOAD
from facespan.server.responses import build_jpeg_response, build_json_response
from facespan.server.routes.library import Names
from facespan.server.routes.people import Id, StrictBody
from facespan.server.service import ServiceDependency, Version
from facespan.server.uploads import Uploaded, describe_body
from facespan.storage import history
from facespan.storage.database import NoGalleryError, open_reader

router = APIRouter(prefix="/api", include_in_schema=False)
PhotoId = Annotated[str, PathParameter(pattern="^[0-9a-f]{16}$")]
_MOUNT_DIRECTORIES = ("/Volumes", "/media", "/run/media", "/mnt")


class Area(StrictBody):
    name: str
    box: Annotated[list[Id], Field(min_length=4, max_length=4)]
    page: Id = 1


@router.get("/status")
def get_status(service: ServiceDependency) -> Response:
    """What the page needs to know before it shows anything."""
    gallery = service.gallery
    status: dict[str, Any] = {
        "gallery": gallery.path.name,
        "revision": None,
        "version": service.read_version(),
        "last_change": None,
        "people": 0,
        "folders": [],
        "missing_folders": [],
        "has_models": service.has_model(),
        "model_megabytes": round(sum(file.megabytes for file in list_files(DEFAULT_MODEL))),
        "download": service.downloads.progress,
        "is_scanning": service.scans.progress.status == "running",
        "max_upload": MAX_UPLOAD,
        "is_demo": service.sample is not None,
    }
    with suppress(NoGalleryError):
        engine, folders = gallery.model(), gallery.folders()
        with open_reader(gallery.path) as records:
            status["last_change"] = history.describe_last_change(records)
        status |= {
            "revision": str(gallery.path.stat().st_mtime_ns),
            "people": len(engine.snapshot.names),
            "folders": folders,
            "missing_folders": [*filter(_is_missing, folders)],
            "settings": engine.settings,
        }
    return build_json_response(status)


@router.get("/sample")
def get_sample(service: ServiceDependency) -> Response:
    if service.sample is None:
        raise HTTPException(404)
    return Response(service.sample.read_bytes(), media_type="image/jpeg")


@router.post("/models")
def start_download(service: ServiceDependency, change: StrictBody | None = None) -> Response:
    service.downloads.start(service.add_model)
    return build_json_response(service.downloads.progress, 202)


@router.delete("/models")
def stop_download(service: ServiceDependency, change: StrictBody | None = None) -> Response:
    service.downloads.stop()
    return build_json_response(service.downloads.progress)


@router.get("/warnings")
def list_warnings(service: ServiceDependency, name: str) -> Response:
    """What is doubtful among a person's enrolled photos now."""
    photos = service.gallery.photos(name)
    titles = {photo.id: Path(photo.path or f"Photo {photo.id}").name for photo in photos}
    with service.query_semaphore:
        return build_json_response(validate_labels(service.gallery.model(), titles))


@router.get("/directories")
def list_directories(path: str = "~") -> Response:
    directory = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
    try:
        names = [entry.name for entry in os.scandir(directory) if os.path.isdir(entry)]  # noqa: PTH112
    except (OSError, ValueError) as error:
        raise UnreadableError(path, getattr(error, "strerror", "not a path").lower()) from None
    shown = natsorted((name for name in names if not is_hidden(name)), key=str.casefold)
    disks = os.listdrives() if hasattr(os, "listdrives") else _MOUNT_DIRECTORIES
    return build_json_response(
        {
            "path": str(directory),
            "parent": str(directory.parent) if directory.parent != directory else None,
            "children": [(name, str(directory / name)) for name in shown],
            "shortcuts": [str(Path.home()), *(disk for disk in disks if not _is_missing(disk))],
        }
    )


@router.get("/library/people")
def count_people(service: ServiceDependency) -> Response:
    return _build_rows_response([*service.get_catalog().count_people().items()])


@router.get("/library/groups")
def list_groups(service: ServiceDependency, ignored: bool = False) -> Response:
    return _build_rows_response(service.get_catalog().list_groups(ignored))


@router.get("/library/faces")
def list_faces(
    service: ServiceDependency, name: str | None = None, group: Id | None = None
) -> Response:
    """Of a person or of a group; or else those that are in no group."""
    catalog = service.get_catalog()
    if name is not None:
        return _build_rows_response(catalog.list_person_faces(name))
    if group is not None:
        return _build_rows_response(catalog.list_group_faces(group))
    return _build_rows_response(catalog.list_ungrouped_faces())


@router.get("/library/suggestions")
def list_suggestions(service: ServiceDependency) -> Response:
    return _build_rows_response(service.get_catalog().list_suggestions())


@router.get("/library/photos")
def list_photos(service: ServiceDependency, names: Names, like: Id | None = None) -> Response:
    catalog = service.get_catalog()
    example = None if like is None else catalog.create_example(like)
    return _build_rows_response(catalog.list_photos(names, example))


@router.post("/library/photos", openapi_extra=describe_body("photo"))
def search_photos(service: ServiceDependency, upload: Uploaded, names: Names) -> Response:
    with service.query_semaphore:
        example = service.gallery.open_library().encode_example(upload.get_photo())
    return _build_rows_response(service.get_catalog().list_photos(names, example))


@router.get("/library/archive")
def download_archive(service: ServiceDependency, names: Names) -> Response:
    files = (
        (row.file_name, partial(find_file, service.gallery.path, parse_photo_id(row.id)))
        for row in service.get_catalog().list_photos(names)
    )
    headers = {"Content-Disposition": "attachment"}  # The page's link names the file.
    return StreamingResponse(stream_archive(files), headers=headers, media_type="application/zip")


@router.get("/library/photos/{photo}")
def describe_photo(service: ServiceDependency, photo: PhotoId) -> Response:
    return build_json_response(service.get_catalog().describe_photo(photo))


@router.get("/library/photos/{photo}/preview")
def get_preview(
    service: ServiceDependency,
    photo: PhotoId,
    side: Annotated[int, Query(ge=16, le=8192)],
    page: int = 1,
) -> Response:
    path = find_file(service.gallery.path, parse_photo_id(photo))
    with service.query_semaphore:
        source, page = (read_frame(path, 1), 1) if is_video(Path(path)) else (path, page)
        return build_jpeg_response(read_preview(source, page, side).image)


@router.get("/library/photos/{photo}/original")
def get_original(service: ServiceDependency, photo: PhotoId) -> Response:
    """Always as an attachment, and never under a type that a browser would run."""
    path = Path(find_file(service.gallery.path, parse_photo_id(photo)))
    kind = mimetypes.guess_file_type(path)[0] or ""
    name = path.name.encode(errors="replace").decode()
    return FileResponse(
        path,
        filename=name,
        media_type=kind if kind.startswith("video/") else "application/octet-stream",
    )


@router.post("/library/photos/{photo}/faces")
def name_area(
    service: ServiceDependency, photo: PhotoId, change: Area, version: Version = None
) -> Response:
    left, top, right, bottom = change.box
    with service.begin_change(version):
        library, box = service.gallery.open_library(), (left, top, right, bottom)
        return build_json_response(
            library.name_area(parse_photo_id(photo), change.page, box, change.name)
        )


def _build_rows_response(rows: list[Any]) -> Response:
    """They are plain values already, and there may be a million."""
    return Response(json.dumps(rows, separators=(",", ":")), media_type="application/json")


def _is_missing(directory: str) -> bool:
    """An unplugged disk may leave an empty directory."""
    with suppress(OSError), os.scandir(directory) as entries:
        return next(entries, None) is None
    return True
