"""The calls that sort a library of photos by person."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Response
from PIL import Image
from pydantic import Field

from facespan._core.errors import InputError
from facespan.gallery.media import is_video
from facespan.io.video import read_frame
from facespan.library.results import LibraryFace, Naming, Tagging
from facespan.server.jobs import Progress
from facespan.server.responses import PICTURE, build_jpeg_response, build_json_response
from facespan.server.routes.people import Id, StrictBody
from facespan.server.routes.recognition import build_preview_response
from facespan.server.service import ServiceDependency, Version
from facespan.server.uploads import Uploaded, describe_body

router = APIRouter(prefix="/api", tags=["Library"])
Names = Annotated[list[str], Query(alias="name", default_factory=list)]


class Folders(StrictBody):
    folders: list[Annotated[str, Field(min_length=1)]] = Field(default=[])


class Name(StrictBody):
    name: str
    group: Id | None = None
    face: Id | Annotated[list[Id], Field(min_length=1)] | None = None


class Unname(StrictBody):
    name: str


class Reject(StrictBody):
    faces: list[Id] = Field(min_length=1)


class Deny(Reject):
    name: str


class Ignore(StrictBody):
    groups: list[Id] = Field(min_length=1)
    undo: bool = False


class Tag(StrictBody):
    short_names: bool = False


@dataclass
class GroupOfFaces:
    number: int
    size: int
    """How many faces it has, counting those in copies of a file once."""
    faces: list[LibraryFace]


@router.post("/scan", response_model=Progress, status_code=202)
def scan(service: ServiceDependency, change: Folders) -> Response:
    """Start to index folders of the server's machine; with none, all that were scanned before."""
    service.scans.start(lambda: service.gallery.scan(change.folders))
    return build_json_response(service.scans.progress, 202)


@router.get("/scan", response_model=Progress)
async def progress(service: ServiceDependency) -> Response:
    """How far the latest scan is, and at last what came of it."""
    return build_json_response(service.scans.progress)


@router.delete("/scan", response_model=Progress)
def stop(service: ServiceDependency, change: StrictBody | None = None) -> Response:
    """Stop the scan. What it has read is kept."""
    service.scans.stop()
    return build_json_response(service.scans.progress)


@router.get("/groups", response_model=list[GroupOfFaces])
def groups(
    service: ServiceDependency,
    ignored: bool = False,
    group: int | None = None,
    faces: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    """The unnamed people, largest first; or one `group`. Each lists at most so many `faces`."""
    return build_json_response(
        [
            GroupOfFaces(each.number, each.size, each.faces[:faces])
            for each in service.gallery.groups(ignored=ignored)
            if group in (None, each.number)
        ]
    )


@router.get("/ungrouped", response_model=list[LibraryFace])
def list_ungrouped(service: ServiceDependency) -> Response:
    """The unnamed faces that are in no group, the clearest first."""
    return build_json_response(service.gallery.list_ungrouped_faces())


@router.post("/unname", response_model=dict[str, int])
def unname(service: ServiceDependency, change: Unname, version: Version = None) -> Response:
    """Take a name away. It answers with the number of the library's `faces` that had it."""
    with service.begin_change(version):
        return build_json_response({"faces": service.gallery.unname_person(change.name)})


@router.post("/undo", response_model=dict[str, str])
def undo(
    service: ServiceDependency, change: StrictBody | None = None, version: Version = None
) -> Response:
    """Reverse the last change that was not an erasure. `reversed` says what that was."""
    with service.begin_change(version):
        return build_json_response({"reversed": service.gallery.undo_change()})


@router.post("/name", response_model=Naming)
def name(service: ServiceDependency, change: Name, version: Version = None) -> Response:
    """Say who a `group` is, or a `face`, which may also be a list."""
    with service.begin_change(version):
        if change.face is None and change.group is not None:
            return build_json_response(service.gallery.name(change.group, change.name))
        if change.group is None and change.face is not None:
            return build_json_response(service.gallery.name_face(change.face, change.name))
    raise InputError("Expected either a `group` or a `face`")


@router.post("/reject", response_model=dict[str, list[str]])
def reject(service: ServiceDependency, change: Reject, version: Version = None) -> Response:
    """Put faces out of their person or their group. It answers with `notes`."""
    with service.begin_change(version):
        return build_json_response({"notes": service.gallery.reject(*change.faces)})


@router.post("/deny", response_model=dict)
def deny(service: ServiceDependency, change: Deny, version: Version = None) -> Response:
    """Say that unnamed faces are not this person. They stay in their group."""
    with service.begin_change(version):
        service.gallery.open_library().deny_person(change.faces, change.name)
    return build_json_response({})


@router.post("/ignore", response_model=dict)
def ignore(service: ServiceDependency, change: Ignore, version: Version = None) -> Response:
    """Leave groups out of `groups` from now on, or `undo` that."""
    with service.begin_change(version):
        service.gallery.ignore(*change.groups, undo=change.undo)
    return build_json_response({})


@router.get("/find", response_model=list[LibraryFace])
def find(service: ServiceDependency, names: Names) -> Response:
    """The faces of these people, in the photos that show them all."""
    return build_json_response(service.gallery.find(*names))


@router.post("/find", response_model=list[LibraryFace], openapi_extra=describe_body("photo"))
def find_like(service: ServiceDependency, upload: Uploaded, names: Names) -> Response:
    """The same, with the subject of a photo as one of the people."""
    with service.query_semaphore:
        return build_json_response(service.gallery.find(*names, like=upload.get_photo()))


@router.post("/tag", response_model=Tagging)
def tag(service: ServiceDependency, change: Tag) -> Response:
    """Write the names as face regions in XMP sidecars."""
    with service.write_lock:
        return build_json_response(service.gallery.tag(short_names=change.short_names))


@router.get("/faces/{face}", **PICTURE)
def thumbnail(service: ServiceDependency, face: Id) -> Response:
    """The small picture that the library keeps of a face."""
    return build_jpeg_response(Image.fromarray(next(service.gallery.thumbnails([face]))))


@router.get("/faces/{face}/photo", **PICTURE)
def photo(service: ServiceDependency, face: Id) -> Response:
    """The photo that a face is in, as `preview` gives it."""
    path, page = service.gallery.source(face)
    return (
        build_preview_response(read_frame(path, page), 1)
        if is_video(Path(path))
        else build_preview_response(path, page)
    )
