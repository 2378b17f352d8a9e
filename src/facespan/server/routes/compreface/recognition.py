"""CompreFace's calls that recognize, verify and detect."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from typing import Annotated, Any
from uuid import UUID

import numpy as np
from fastapi import APIRouter, Depends, Query, Response

from facespan._core.face import Face
from facespan._core.probes import Probe
from facespan._core.threads import limit_blas_threads
from facespan.gallery.decisions import verify_claim
from facespan.gallery.engine import MAX_TOP_K
from facespan.gallery.results import Identification
from facespan.io.sources import Photo
from facespan.recognition.base import Encoder
from facespan.recognition.calibration.thresholds import Calibration
from facespan.recognition.embedding_encoder import EmbeddingEncoder
from facespan.recognition.factory import create_encoder, create_finder
from facespan.server.responses import build_json_response
from facespan.server.routes.compreface.protocol import (
    PREFIX,
    CompreFaceError,
    ErrorCode,
    UploadedImages,
    compute_similarity,
)
from facespan.server.routes.compreface.subjects import find_example
from facespan.server.service import ServiceDependency
from facespan.storage.settings import Settings

router = APIRouter(prefix=PREFIX)


@dataclass
class FaceQuery:
    """The query parameters that these calls share, and what they select."""

    service: ServiceDependency
    limit: Annotated[int, Query(ge=0)] = 0
    det_prob_threshold: Annotated[float, Query(ge=0, le=1)] = 0
    prediction_count: Annotated[int, Query(ge=-1)] = 1
    face_plugins: str = ""
    status: bool = False
    detect_faces: bool = True

    @cached_property
    def settings(self) -> Settings:
        return self.service.get_settings()

    @cached_property
    def encoder(self) -> Encoder:
        return create_encoder(self.settings.locate_model())

    def find_faces(self, photo: Photo) -> list[Face]:
        """On the first page, the largest first."""
        cropped = self.settings.cropped or not self.detect_faces
        finder = create_finder(self.settings.locate_model(), cropped, self.service.gallery.min_face)
        _, faces = next(finder.iter_pages(photo))
        faces = [face for face in faces if _get_probability(face) >= self.det_prob_threshold]
        if not faces:
            raise CompreFaceError(ErrorCode.NO_FACES_FOUND, "No face is found in the given image")
        return sorted(faces, key=lambda face: -face.width)[: self.limit or None]

    def describe_face(self, face: Face) -> dict[str, Any]:
        """There are no plugins for age, gender, mask and pose, so their fields are left out."""
        box = dict(zip(("x_min", "y_min", "x_max", "y_max"), face.box, strict=True))
        fields: dict[str, Any] = {"box": {"probability": _get_probability(face), **box}}
        plugins = {plugin.strip() for plugin in self.face_plugins.split(",")}
        if "landmarks" in plugins and face.landmarks:
            fields["landmarks"] = np.rint(face.landmarks).astype(int).tolist()
        if "calculator" in plugins and isinstance(self.encoder, EmbeddingEncoder):
            fields["embedding"] = self.encoder.compute_embedding(face).tolist()
        return fields

    def match_faces(self, reference: Probe, photo: Photo) -> list[dict[str, Any]]:
        calibration, matches = Calibration.from_statistics(self.encoder.statistics), []
        for probe in self.encoder.encode(self.find_faces(photo)):
            poorer = min(reference, probe, key=lambda probe: probe.quality)
            score = self.encoder.score_pair(reference, probe)
            result = verify_claim(poorer, score, calibration, self.settings)
            rates = result.stranger_rate, self.settings.false_accept_rate
            similarity = compute_similarity(*rates, result.match)
            matches.append(self.describe_face(probe.face) | {"similarity": similarity})
        return matches

    def build_response(self, result: list[dict[str, Any]]) -> Response:
        if not self.status:
            return build_json_response({"result": result})
        version = f"facespan {metadata.version('facespan')}"
        plugins = {"detector": version, "calculator": f"{version} {self.encoder.name}"}
        return build_json_response({"result": result, "plugins_versions": plugins})


Options = Annotated[FaceQuery, Depends()]


@router.post("/recognition/recognize")
def recognize_faces(service: ServiceDependency, images: UploadedImages, query: Options) -> Response:
    with service.query_semaphore, limit_blas_threads():
        faces = query.find_faces(images["file"])
        subjects: list[list[dict[str, Any]]] = [[] for _ in faces]
        if len(service.gallery):
            engine, count = service.gallery.model(), query.prediction_count
            decider = engine.get_decider(min(count, MAX_TOP_K) if count > 0 else MAX_TOP_K)
            results = decider.identify_probes(None, engine.encoder.encode(faces))
            subjects = [_list_subjects(result, engine.settings) for result in results]
        pairs = zip(faces, subjects, strict=True)
        return query.build_response([query.describe_face(f) | {"subjects": s} for f, s in pairs])


@router.post("/recognition/faces/{image_id}/verify")
def verify_example(
    service: ServiceDependency, image_id: UUID, images: UploadedImages, query: Options
) -> Response:
    with service.query_semaphore, limit_blas_threads():
        engine, index = find_example(service, image_id)
        (face,) = engine.snapshot.read_faces(np.array([index]))
        (reference,) = query.encoder.encode([engine.finder.realign_face(face)])
        subject = {"subject": engine.snapshot.names[engine.snapshot.clients[index]]}
        matches = query.match_faces(reference, images["file"])
        return query.build_response([match | subject for match in matches])


@router.post("/verification/verify")
def verify_images(service: ServiceDependency, images: UploadedImages, query: Options) -> Response:
    with service.query_semaphore, limit_blas_threads():
        source_faces = replace(query, limit=0).find_faces(images["source_image"])
        if len(source_faces) > 1:
            raise CompreFaceError(ErrorCode.TOO_MANY_FACES, "More than one face in source_image")
        (reference,) = query.encoder.encode(source_faces)
        matches = query.match_faces(reference, images["target_image"])
        source = query.describe_face(reference.face)
        return query.build_response([{"source_image_face": source, "face_matches": matches}])


@router.post("/detection/detect")
def detect_faces(service: ServiceDependency, images: UploadedImages, query: Options) -> Response:
    with service.query_semaphore:
        return query.build_response([*map(query.describe_face, query.find_faces(images["file"]))])


def _list_subjects(result: Identification, settings: Settings) -> list[dict[str, Any]]:
    subjects = [
        (compute_similarity(c.stranger_rate, settings.stranger_rate, c.name == result.name), c.name)
        for c in result.candidates
    ]
    subjects.sort(key=lambda pair: -pair[0])
    return [{"subject": name, "similarity": similarity} for similarity, name in subjects]


def _get_probability(face: Face) -> float:
    """Our detectors' threshold is at 0.8, which is CompreFace's default, and a clear face at 1."""
    confidence = 1 if face.confidence is None else face.confidence
    return round(float(np.clip(0.8 + 0.2 * confidence, 0, 1)), 5)
