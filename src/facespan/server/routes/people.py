"""The calls that change a gallery's people, or show them."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Response
from PIL import Image
from pydantic import BaseModel, Field

from facespan._core.errors import InputError
from facespan.gallery.gallery import Gallery
from facespan.gallery.results import EnrolledPhoto, Info, Person
from facespan.recognition.methods import DEFAULT
from facespan.server.responses import PICTURE, build_jpeg_response, build_json_response
from facespan.server.service import ServiceDependency, Version
from facespan.server.uploads import Uploaded, describe_body
from facespan.storage.database import NoGalleryError
from facespan.storage.enrollment import Enrolment
from facespan.storage.metadata import parse_metadata

router = APIRouter(prefix="/api", tags=["People"])
Id = Annotated[int, Field(ge=0, lt=2**63)]


class StrictBody(BaseModel, extra="forbid", strict=True):
    """A misspelt field is refused, so that no change is other than the one that was meant."""


class Rename(StrictBody):
    old: str
    new: str


class Move(StrictBody):
    photo: Id
    name: str


class Remove(StrictBody):
    names: list[str] = []
    photos: list[Id] = []
    folders: list[Annotated[str, Field(min_length=1)]] = []


class NewSettings(StrictBody):
    method: str | None = None
    stranger_rate: float | None = None
    false_accept_rate: float | None = None


@router.get("/people", response_model=list[Person])
def people(service: ServiceDependency) -> Response:
    """Everyone who is enrolled."""
    with suppress(NoGalleryError):
        return build_json_response(service.gallery.people())
    return build_json_response([])


@router.get("/info", response_model=Info)
def info(service: ServiceDependency) -> Response:
    """The people, the settings and the expected error rates."""
    return build_json_response(service.gallery.info())


@router.get("/photos", response_model=list[EnrolledPhoto])
def photos(service: ServiceDependency, name: str | None = None) -> Response:
    """The enrolled photos, of everyone or of one person."""
    return build_json_response(service.gallery.photos(name))


@router.get("/photos/{photo}", **PICTURE)
def portrait(service: ServiceDependency, photo: Id) -> Response:
    """The picture that the gallery keeps of an enrolled photo."""
    return build_jpeg_response(Image.fromarray(next(service.gallery.portraits([photo]))))


@router.post(
    "/enroll",
    response_model=Enrolment,
    openapi_extra=describe_body("photo", fields=("name", "face", "metadata")),
)
def enroll(
    service: ServiceDependency,
    upload: Uploaded,
    name: str | None = None,
    face: str | None = None,
    metadata: str | None = None,
    version: Version = None,
) -> Response:
    """Add one person's photos. In a group photo, `face` picks one, counted from 1 at the left.
    `metadata` is a JSON object. All may also be fields of the form, which may hold several photos.
    A JSON body holds embeddings."""
    number = upload.fields.get("face", face)
    if number is not None and not (number.isdecimal() and len(number) < 6 and upload.get_photo()):
        raise InputError("Expected a number as `face`")
    with service.begin_change(version):
        picked = None if number is None else int(number)
        attached = parse_metadata(upload.fields.get("metadata", metadata))
        sources = upload.list_sources() if upload.files or attached is None else []
        name = upload.get_text("name", name)
        return build_json_response(
            service.gallery.enroll(name, sources, face=picked, metadata=attached)
        )


@router.post("/rename", response_model=dict[str, bool])
def rename(service: ServiceDependency, change: Rename, version: Version = None) -> Response:
    """Change a name. If someone else has the new one, the two are `merged`."""
    with service.begin_change(version):
        return build_json_response({"merged": service.gallery.rename(change.old, change.new)})


@router.post("/move", response_model=dict)
def move(service: ServiceDependency, change: Move, version: Version = None) -> Response:
    """Give an enrolled photo to another person, who may be new."""
    with service.begin_change(version):
        service.gallery.move_photo(change.photo, change.name)
    return build_json_response({})


@router.post("/remove", response_model=dict[str, list[str]])
def remove(service: ServiceDependency, change: Remove, version: Version = None) -> Response:
    """Erase people, photos or scanned folders. `gone` has the names that are no longer enrolled."""
    if not (change.names or change.photos or change.folders):
        raise InputError("Say which `names`, `photos` or `folders` to erase")
    with service.begin_change(version):
        erased_names = service.gallery.remove(
            *change.names, photo=change.photos, folder=change.folders
        )
    return build_json_response({"gone": erased_names})


@router.post("/settings", response_model=Enrolment)
def settings(service: ServiceDependency, change: NewSettings) -> Response:
    """Store a method or rates. Asking for the method "default" adds the pretrained models."""
    if service.options.get("model") and change.method not in (None, DEFAULT):
        raise InputError("This server was started with `model`, which needs the default method")
    options = service.get_options(change.method) | change.model_dump()
    with service.write_lock:
        return build_json_response(Gallery(service.gallery.path, **options).enroll_all([]))


@router.post("/download", response_model=dict[str, str])
def download(service: ServiceDependency, change: StrictBody | None = None) -> Response:
    """Fetch the pretrained models into the models `folder`."""
    with service.write_lock:
        return build_json_response({"folder": str(service.download_models())})
