"""The calls that ask who is in a photo."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response

from facespan.gallery import comparison
from facespan.gallery.anonymization import anonymize_image
from facespan.gallery.results import Identification, Presence, Verification
from facespan.io.photos import read_preview
from facespan.io.sources import Photo
from facespan.recognition.methods import DEFAULT
from facespan.server.responses import PICTURE, build_jpeg_response, build_json_response
from facespan.server.service import ServiceDependency
from facespan.server.uploads import Uploaded, describe_body
from facespan.storage.settings import Settings

router = APIRouter(prefix="/api", tags=["Asking"])
_PHOTO = describe_body("photo")


@router.post("/identify", response_model=list[Identification], openapi_extra=_PHOTO)
def identify(
    service: ServiceDependency,
    upload: Uploaded,
    stranger_rate: float | None = None,
    top_k: int | None = None,
) -> Response:
    """Name each face in a photo, or each embedding in a JSON body, or call it unknown. The rate
    holds for this request alone."""
    with service.query_semaphore:
        sources = upload.expand_photo()
        return build_json_response(
            [r for s in sources for r in service.identify(s, stranger_rate, top_k)]
        )


@router.post(
    "/verify", response_model=Verification, openapi_extra=describe_body("photo", fields=("name",))
)
def verify(
    service: ServiceDependency,
    upload: Uploaded,
    name: str | None = None,
    false_accept_rate: float | None = None,
) -> Response:
    """Is this that person? `name` may also be a field of the form."""
    with service.query_semaphore:
        claim = upload.get_text("name", name), upload.get_source()
        return build_json_response(
            service.gallery.verify(*claim, false_accept_rate=false_accept_rate)
        )


@router.post(
    "/compare", response_model=Verification, openapi_extra=describe_body("first", "second")
)
def compare(
    service: ServiceDependency,
    upload: Uploaded,
    method: str = DEFAULT,
    false_accept_rate: float = Settings.false_accept_rate,
) -> Response:
    """Are these the same person? It uses nobody in the gallery."""
    photos = upload.get_source("first"), upload.get_source("second")
    options: dict[str, Any] = service.get_options(method) | {
        "method": method,
        "false_accept_rate": false_accept_rate,
    }
    with service.query_semaphore:
        return build_json_response(comparison.compare(*photos, **options))


@router.post("/anonymize", openapi_extra=_PHOTO, **PICTURE)
def anonymize(
    service: ServiceDependency, upload: Uploaded, keep: Annotated[list[str] | None, Query()] = None
) -> Response:
    """A JPEG with every face covered, but those of the people to `keep`."""
    with service.query_semaphore:
        gallery = service.gallery if keep else None
        return build_jpeg_response(
            anonymize_image(upload.get_photo(), gallery=gallery, keep=keep or ())
        )


@router.post("/faces", response_model=list[dict], openapi_extra=_PHOTO)
def faces(service: ServiceDependency, upload: Uploaded) -> Response:
    """As `embed` without the embeddings, in the order in which `enroll` counts its `face`."""
    with service.query_semaphore:
        return build_json_response(
            [face.as_record() for face in service.gallery.faces(upload.get_photo())]
        )


@router.post("/preview", openapi_extra=_PHOTO, **PICTURE)
def preview(service: ServiceDependency, upload: Uploaded, page: int = 1) -> Response:
    """A photo as a small, upright JPEG. `Photo-Width` has the width that boxes refer to."""
    with service.query_semaphore:
        return build_preview_response(upload.get_photo(), page)


@router.post("/cameras/{camera}", response_model=list[Presence], openapi_extra=_PHOTO)
def watch(
    service: ServiceDependency, upload: Uploaded, camera: Annotated[str, Path(max_length=100)]
) -> Response:
    """Who is in view, given a camera's newest frame. Give each camera a name of its own."""
    with service.acquire_camera(camera) as watcher:
        return build_json_response(watcher.see(upload.get_photo()))


def build_preview_response(photo: Photo, page: int) -> Response:
    small = read_preview(photo, page)
    return build_jpeg_response(
        small.image, {"Photo-Width": str(round(small.reduction * small.image.width))}
    )
