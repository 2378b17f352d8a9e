"""Faces on one page, so that a wrong one can be seen and its id read off."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from facespan._core.errors import InputError
from facespan._core.threads import sample_evenly
from facespan.gallery.gallery import Gallery
from facespan.gallery.results import EnrolledPhoto
from facespan.library.results import Group, LibraryFace
from facespan.reports.page import CaptionedImage, Report, Section

MAX_SHOWN = 2000
_GROUPS_SHOWN, _FACES_PER_GROUP, _ATYPICAL_PER_GROUP = 200, 24, 8


def build_photo_sheet(gallery: Gallery, photos: Sequence[EnrolledPhoto]) -> Report:
    if len(photos) > MAX_SHOWN:
        raise InputError(f"A page shows at most {MAX_SHOWN:,} photos; ask for one person's")
    shown = zip(photos, gallery.portraits(photos), strict=True)
    sections = [
        Section(
            name,
            pictures=[
                [CaptionedImage(pixels, _format_caption(photo))] for photo, pixels in person_photos
            ],
        )
        for name, person_photos in groupby(shown, lambda pair: pair[0].name)
    ]
    text = "Erase a photo with: facespan remove GALLERY --photo ID"
    return Report(f"The photos in {gallery.path.name}", text, sections)


def build_group_sheet(gallery: Gallery, groups: Sequence[Group]) -> Report:
    sections = []
    for group in groups[:_GROUPS_SHOWN]:
        faces = _deduplicate_faces(group.faces)
        typical, atypical = faces[:-_ATYPICAL_PER_GROUP], faces[-_ATYPICAL_PER_GROUP:]
        shown = [*sample_evenly(typical, _FACES_PER_GROUP - _ATYPICAL_PER_GROUP), *atypical]
        text = f"{len(shown)} of " * (len(shown) < len(faces)) + f"{len(faces):,} faces"
        sections.append(
            Section(f"Group {group.number}", text, pictures=_load_pictures(gallery, shown))
        )
    text = (
        f"These are the {_GROUPS_SHOWN} largest of {len(groups):,} groups. "
        * (len(groups) > _GROUPS_SHOWN)
        + "The least typical faces of each group come last. Put a wrong one out with "
        "“facespan reject GALLERY ID”, and then name the group with "
        "“facespan name GALLERY GROUP NAME”."
    )
    title = f"The unnamed people in {gallery.path.name}"
    return Report(title, text if groups else "There are none.", sections)


def build_search_sheet(gallery: Gallery, results: Sequence[LibraryFace]) -> Report:
    faces = _deduplicate_faces(results)
    text = (
        f"These are the {MAX_SHOWN:,} least sure of {len(faces):,} faces. "
        * (len(faces) > MAX_SHOWN)
        + "The least sure come last. Put a wrong one out with “facespan reject GALLERY ID”."
    )
    sections = [
        Section(
            name or "Like the example",
            pictures=_load_pictures(
                gallery, [face for face in faces[-MAX_SHOWN:] if face.name == name]
            ),
        )
        for name in dict.fromkeys(face.name for face in faces)
    ]
    return Report(f"Found in {gallery.path.name}", text if faces else "No photos.", sections)


def build_ungrouped_sheet(gallery: Gallery, ungrouped: Sequence[LibraryFace]) -> Report:
    faces = _deduplicate_faces(ungrouped)
    text = (
        f"These are the {MAX_SHOWN:,} clearest of {len(faces):,} faces. " * (len(faces) > MAX_SHOWN)
        + "Name one with “facespan name GALLERY ID NAME --face”."
    )
    sections = [Section("In no group", pictures=_load_pictures(gallery, faces[:MAX_SHOWN]))]
    return Report(f"The single faces in {gallery.path.name}", text, sections)


def _deduplicate_faces(faces: Sequence[LibraryFace]) -> list[LibraryFace]:
    return [*{face.id: face for face in faces}.values()]


def _load_pictures(gallery: Gallery, faces: Sequence[LibraryFace]) -> list[list[CaptionedImage]]:
    shown = zip(faces, gallery.thumbnails(faces), strict=True)
    return [[CaptionedImage(pixels, _format_caption(face))] for face, pixels in shown]


def _format_caption(photo: EnrolledPhoto | LibraryFace) -> str:
    return f"Id {photo.id}\n{Path(photo.path).name if photo.path else ''}"
