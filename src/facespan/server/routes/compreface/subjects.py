"""CompreFace's calls for subjects, which are our people, and examples, which are their photos.

A subject has metadata, if only an empty object, so that it exists without any example.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated
from uuid import UUID

import numpy as np
from fastapi import APIRouter, Body, Query, Response
from PIL import Image

from facespan._core.errors import InputError
from facespan.gallery.engine import Engine
from facespan.gallery.results import EnrolledPhoto
from facespan.server.responses import build_jpeg_response, build_json_response
from facespan.server.routes.compreface.protocol import (
    PREFIX,
    CompreFaceError,
    ErrorCode,
    UploadedImages,
)
from facespan.server.service import Service, ServiceDependency
from facespan.storage.database import NoGalleryError, open_reader
from facespan.storage.names import NameIndex
from facespan.storage.pictures import compute_digest

router = APIRouter(prefix=f"{PREFIX}/recognition")
Subject = Annotated[str, Body(embed=True)]


@router.get("/subjects")
@router.get("/subjects/")
def list_subjects(service: ServiceDependency) -> Response:
    return build_json_response({"subjects": _list_names(service)})


@router.post("/subjects", status_code=201)
def add_subject(service: ServiceDependency, subject: Subject) -> Response:
    with service.write_lock:
        if _has_subject(service, subject):
            raise CompreFaceError(ErrorCode.SUBJECT_ALREADY_EXISTS, "Subject already exists")
        service.gallery.enroll(subject, metadata={})
    return build_json_response({"subject": subject.strip()}, 201)


@router.put("/subjects/{name:path}")
def rename_subject(service: ServiceDependency, name: str, subject: Subject) -> Response:
    with service.write_lock:
        service.gallery.rename(_find_subject(service, name), subject)
    return build_json_response({"updated": True})


@router.delete("/subjects/{name:path}")
def delete_subject(service: ServiceDependency, name: str) -> Response:
    with service.write_lock:
        service.gallery.remove(name := _find_subject(service, name))
    return build_json_response({"subject": name})


@router.delete("/subjects")
def delete_subjects(service: ServiceDependency) -> Response:
    with service.write_lock:
        names = _list_names(service)
        return build_json_response({"deleted": len(service.gallery.remove(*names)) if names else 0})


@router.post("/faces", status_code=201)
def add_example(
    service: ServiceDependency,
    images: UploadedImages,
    subject: str,
    det_prob_threshold: Annotated[float, Query(ge=0, le=1)] = 0,
) -> Response:
    """Faces that are too poor are refused by their quality, so the threshold has no effect."""
    if not (faces := service.gallery.faces(images["file"])):
        raise CompreFaceError(ErrorCode.NO_FACES_FOUND, "No face is found in the given image")
    if len(faces) > 1:
        raise CompreFaceError(ErrorCode.TOO_MANY_FACES, "More than one face in the image")
    with service.write_lock:
        source = images["file"] if service.get_settings().cropped else faces[0]
        metadata: dict[str, object] | None = None if _has_subject(service, subject) else {}
        outcome = service.gallery.enroll(subject, source, metadata=metadata)
        if outcome.errors:
            raise InputError("; ".join(outcome.errors))
        with open_reader(
            service.gallery.path
        ) as records:  # A duplicate has the id of the first copy.
            photo_id = records.find_photo(compute_digest(faces[0]))
    return build_json_response(
        {"image_id": _format_id(photo_id), "subject": _find_subject(service, subject)}, 201
    )


@router.get("/faces")
def list_examples(
    service: ServiceDependency,
    subject: str = "",
    page: Annotated[int, Query(ge=0)] = 0,
    size: Annotated[int, Query(ge=1)] = 20,
) -> Response:
    photos = _list_photos(service, subject)
    return build_json_response(
        {
            "faces": [*map(_describe_example, photos[page * size : (page + 1) * size])],
            "page_number": page,
            "page_size": size,
            "total_pages": -(-len(photos) // size),
            "total_elements": len(photos),
        }
    )


@router.delete("/faces")
def delete_examples(service: ServiceDependency, subject: str | None = None) -> Response:
    """Without `subject`, it deletes all. An empty one is more likely a client's unset variable."""
    if subject == "":
        raise InputError("Expected a name as `subject`; leave it out to delete all examples")
    with service.write_lock:
        return build_json_response(
            {"deleted": len(_remove_photos(service, _list_photos(service, subject or "")))}
        )


@router.post("/faces/delete")
def delete_listed_examples(
    service: ServiceDependency, image_ids: Annotated[list[UUID], Body()]
) -> Response:
    with service.write_lock:
        ids = {image_id.int for image_id in image_ids}
        return build_json_response(
            _remove_photos(service, [p for p in _list_photos(service) if p.id in ids])
        )


@router.delete("/faces/{image_id}")
def delete_example(service: ServiceDependency, image_id: UUID) -> Response:
    with service.write_lock:
        engine, index = find_example(service, image_id)
        name = engine.snapshot.names[engine.snapshot.clients[index]]
        return build_json_response(
            _remove_photos(service, [EnrolledPhoto(image_id.int, name, None)])[0]
        )


@router.get("/faces/{image_id}/img")
def download_example(service: ServiceDependency, image_id: UUID) -> Response:
    find_example(service, image_id)
    return build_jpeg_response(Image.fromarray(next(service.gallery.portraits([image_id.int]))))


def find_example(service: Service, image_id: UUID) -> tuple[Engine, int]:
    """With the photo's index in the engine's snapshot."""
    with suppress(NoGalleryError):
        engine = service.gallery.model()
        if image_id.int < 2**63 and len(
            indices := np.flatnonzero(engine.snapshot.ids == image_id.int)
        ):
            return engine, int(indices[0])
    raise CompreFaceError(ErrorCode.EMBEDDING_NOT_FOUND, f"Image {image_id} not found")


def _list_names(service: Service) -> list[str]:
    with suppress(NoGalleryError):
        snapshot = service.gallery.model().snapshot
        return [*snapshot.names, *snapshot.unenrolled.values()]
    return []


def _has_subject(service: Service, name: str) -> bool:
    return NameIndex(_list_names(service)).has_name(name)


def _find_subject(service: Service, name: str) -> str:
    """The name as it is stored."""
    if not (name_index := NameIndex(names := _list_names(service))).has_name(name):
        raise CompreFaceError(ErrorCode.SUBJECT_NOT_FOUND, "Subject not found")
    return names[name_index.get_index(name)]


def _list_photos(service: Service, subject: str = "") -> list[EnrolledPhoto]:
    if not len(service.gallery) or (subject and subject not in service.gallery):
        return []
    snapshot = service.gallery.model().snapshot
    rows = (
        np.flatnonzero(snapshot.clients == snapshot.find_client(subject))
        if subject
        else slice(None)
    )
    pairs = zip(snapshot.ids[rows].tolist(), snapshot.clients[rows], strict=True)
    return [EnrolledPhoto(photo_id, snapshot.names[client], None) for photo_id, client in pairs]


def _remove_photos(service: Service, photos: Sequence[EnrolledPhoto]) -> list[dict[str, str]]:
    if photos:
        # A subject outlives its examples, and a person without metadata would not.
        snapshot = service.gallery.model().snapshot
        for name in {photo.name for photo in photos}:
            if snapshot.describe_client(snapshot.find_client(name))[1] is None:
                service.gallery.enroll(name, metadata={})
        service.gallery.remove(photo=[photo.id for photo in photos])
    return [*map(_describe_example, photos)]


def _describe_example(photo: EnrolledPhoto) -> dict[str, str]:
    return {"image_id": _format_id(photo.id), "subject": photo.name}


def _format_id(photo_id: int) -> str:
    return str(UUID(int=photo_id))
