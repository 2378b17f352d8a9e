"""The calls for programs that keep embeddings in a database of their own."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from facespan._core.errors import InputError, truncate_text
from facespan._core.threads import limit_blas_threads
from facespan.detection.regions import parse_regions
from facespan.models.registry import DEFAULT_EMBED_MODEL, MODELS
from facespan.recognition.faces import Embedder, describe_threshold
from facespan.server.responses import build_json_response
from facespan.server.service import Service, ServiceDependency
from facespan.server.uploads import Uploaded, describe_body

router = APIRouter(prefix="/api", tags=["Embeddings"])
Repeated = Annotated[list[str] | None, Query()]


@router.post("/embed", response_model=list[dict], openapi_extra=describe_body("photo"))
def embed(
    service: ServiceDependency,
    upload: Uploaded,
    model: str | None = None,
    box: Repeated = None,
    landmarks: Repeated = None,
) -> Response:
    """Each face's `path`, `box`, `confidence`, `landmarks`, `page`, `embedding` and `model`. The
    form may hold several photos. `box` and `landmarks` take numbers with commas between them."""
    options, regions = service.options, parse_regions(box, landmarks)
    photos = [upload.get_photo()] if box or landmarks else upload.get_photos()
    settings = options.get("cropped", False), options.get("min_face")
    with service.query_semaphore, limit_blas_threads():
        embedder = Embedder.open(_choose_model(service, model), *settings, keeps_pictures=False)
        faces = (face for photo in photos for face in embedder.embed_faces(photo, *regions))
        return build_json_response([face.as_record() for face in faces])


@router.get("/threshold", response_model=dict)
def get_threshold(
    service: ServiceDependency, model: str | None = None, false_accept_rate: float = 0.001
) -> Response:
    """The `metric` and the `threshold` for comparing two embeddings."""
    return build_json_response(describe_threshold(_choose_model(service, model), false_accept_rate))


def _choose_model(service: Service, name: str | None) -> str:
    """A request names a model, and never a directory of the server's."""
    if name is None:
        return str(service.options.get("model") or DEFAULT_EMBED_MODEL)
    if name == (settings := service.get_settings()).model:
        return settings.model_directory or name
    if name not in MODELS:
        choices = ", ".join(filter(None, dict.fromkeys([*MODELS, settings.model])))
        raise InputError(f"There is no model {truncate_text(name)!r}; choose from {choices}")
    return name
