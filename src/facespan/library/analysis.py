"""Analyzing one file for a scan. It needs no gallery, so it can run in any process."""

import hashlib
import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from facespan._core.errors import InputError, UnreadableError
from facespan._core.face import Box
from facespan._core.probes import Probe
from facespan.detection.finder import FaceFinder
from facespan.io.media_types import MediaType, detect_media_type
from facespan.io.photos import Header, read_header
from facespan.io.regions import Region, Regions, is_placeholder
from facespan.io.sidecars import parse_takeout_names, read_sidecar
from facespan.io.video import VIDEO_STEP, Video
from facespan.library.change_detection import ChangedFile
from facespan.library.hashing import compute_spectrum, crop_box, hash_patch, hash_spectrum
from facespan.recognition.base import Encoder
from facespan.recognition.embedding_encoder import get_chip
from facespan.recognition.tracking import Tracker

_THUMBNAIL_SIDE, _THUMBNAIL_QUALITY = 104, 75
"""A thumbnail then nearly always fits in one of SQLite's pages."""


class DetectedFace(NamedTuple):
    """In a video, this is a whole track, at its best frame."""

    page: int
    box: Box
    signature: bytes
    thumbnail: bytes
    patch_hash: bytes | None
    start: float | None = None
    end: float | None = None


class Tags(NamedTuple):
    """The people that one file's metadata names."""

    regions: list[Region]
    unboxed_names: list[str]
    is_resized: bool = False


@dataclass
class FileAnalysis:
    content: int
    size: tuple[int, int] = (0, 0)
    picture_hash: bytes = b""
    date: str | None = None
    is_video: bool = False
    faces: list[DetectedFace] | None = None
    """None if the library has this content already."""
    tags: list[Tags] = field(default_factory=list)
    """The sidecar's come first."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FileAnalyzer:
    finder: FaceFinder
    encoder: Encoder
    token: str

    def __call__(self, job: tuple[ChangedFile, Collection[int]]) -> FileAnalysis:
        """`job` is the file, and the library's contents that have its size."""
        (path, sidecars, file), known = job
        header = None if detect_media_type(Path(path)) == MediaType.VIDEO else read_header(path)
        analysis = FileAnalysis(file.content or _hash_content(path))
        if header:
            analysis.size, analysis.date = header.upright, header.date
            self._read_tags([*sidecars, path], header, analysis)
        if analysis.content not in known:
            (self._search_photo if header else self._search_video)(path, analysis)
        return analysis

    def _search_photo(self, path: str, analysis: FileAnalysis) -> None:
        analysis.faces = []
        for picture, faces in self.finder.iter_pages(path):
            if not analysis.picture_hash:
                analysis.picture_hash = hash_spectrum(compute_spectrum(picture.image))
            for probe in self.encoder.encode(faces, as_probes=False):
                patch_hash = hash_patch(crop_box(picture, probe.face.box))
                analysis.faces.append(_describe_face(probe, patch_hash))

    def _search_video(self, path: str, analysis: FileAnalysis) -> None:
        video, spectrum = Video(path, VIDEO_STEP), np.zeros(())

        def search_frames() -> Iterator[tuple[float, Sequence[Probe]]]:
            nonlocal spectrum
            for number, frame in enumerate(video, start=1):
                image = Image.fromarray(frame.pixels)
                analysis.size, spectrum = image.size, spectrum + compute_spectrum(image)
                faces = [replace(face, page=number) for face in self.finder.find_faces(image)]
                yield frame.seconds, self.encoder.encode(faces)

        analysis.faces = [
            _describe_face(track.best)._replace(
                start=round(track.start, 3), end=round(track.end, 3)
            )
            for track in Tracker(self.encoder).iter_tracks(search_frames())
        ]
        if video.error and not spectrum.ndim:
            raise video.error
        analysis.picture_hash, analysis.date = hash_spectrum(spectrum), video.date
        analysis.is_video = True
        analysis.notes += [str(video.error)] if video.error else []

    def _read_tags(self, sources: Sequence[str], header: Header, analysis: FileAnalysis) -> None:
        for source in sources:
            try:
                if not (content := header.xmp if source == sources[-1] else read_sidecar(source)):
                    continue
                if source.endswith(".json"):
                    tags = Tags([], parse_takeout_names(content))
                else:
                    regions = Regions(content, header, self.token)
                    tags = Tags(
                        regions.list_foreign(), regions.list_unboxed_names(), regions.is_resized()
                    )
                names = [name for name in tags.unboxed_names if not is_placeholder(name)]
                analysis.tags.append(tags._replace(unboxed_names=names))
            except InputError as error:
                cause = error.cause if isinstance(error, UnreadableError) else error
                analysis.notes.append(f"{source}: {cause}; no names were taken from it")


def create_thumbnail(image: Image.Image) -> bytes:
    small = image.convert("RGB").resize((_THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR)
    small.save(file := io.BytesIO(), "JPEG", quality=_THUMBNAIL_QUALITY, optimize=True)
    return file.getvalue()


def _describe_face(probe: Probe, patch_hash: bytes | None = None) -> DetectedFace:
    face = probe.face
    thumbnail = create_thumbnail(Image.fromarray(get_chip(face)))
    return DetectedFace(face.page, face.box, probe.record.tobytes(), thumbnail, patch_hash)


def _hash_content(path: str) -> int:
    with Path(path).open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8], signed=True)
