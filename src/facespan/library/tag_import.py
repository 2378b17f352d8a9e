"""Marking faces with the names that photos and sidecars carry. `Namer` then imports them."""

from collections.abc import Iterator

from PIL import Image

from facespan._core.errors import truncate_text
from facespan._core.face import Box
from facespan.io.text import fold_name
from facespan.library.analysis import FileAnalysis, create_thumbnail
from facespan.library.anchors import LazyPhoto
from facespan.library.boxes import find_box
from facespan.library.hashing import hash_patch
from facespan.recognition.feature_space import FeatureSpace
from facespan.storage import names
from facespan.storage.annotations import EMPTY
from facespan.storage.index import Index, IndexedFace


def mark_tags(
    index: Index, space: FeatureSpace, analysis: FileAnalysis, pixels: LazyPhoto
) -> Iterator[str]:
    """Yields a note on each name that is not simply taken."""
    if not any(tags.regions or tags.unboxed_names for tags in analysis.tags):
        return
    faces = [face for face in index.read_faces([analysis.content], by="content") if face.page == 1]
    tagged: dict[int, str] = {}
    for regions, _, is_resized in analysis.tags:
        unmatched = [r for r in regions if find_box(r.box, [face.box for face in faces]) is None]
        if 2 * len(unmatched) > len(regions) and (len(regions) > 1 or is_resized):
            yield "most of its tags fit no face, as after a crop; no names were taken from them"
            continue
        for region in regions:
            if (number := find_box(region.box, [face.box for face in faces])) is not None:
                tagged.setdefault(faces[number].anchor, region.name)
            elif region.name not in tagged.values() and _is_allowed(index, region.name):
                shown_name = truncate_text(region.name)
                yield f"the name {shown_name!r} fits no face found; its area was added"
                faces.append(
                    add_area(
                        index, space, analysis.content, 1, region.box, pixels.crop(1, region.box)
                    )
                )
                tagged[faces[-1].anchor] = region.name
    unboxed = {fold_name(name): name for tags in analysis.tags for name in tags.unboxed_names}
    if len(unboxed) == len(faces) == 1:
        tagged.setdefault(faces[0].anchor, *unboxed.values())
    elif count := len(unboxed.keys() - map(fold_name, tagged.values())):
        yield f"it names {count} people without saying where, and has {len(faces)} faces"
    annotations = index.annotations.read(tagged)
    for anchor, name in tagged.items():
        annotation = annotations.get(anchor, EMPTY)
        if not names.is_valid(name):
            yield f"{truncate_text(name)!r} cannot be a name"
        elif annotation.is_pending and annotation.tagged != name:
            yield f"a copy of it tags the same face {annotation.tagged!r}, not {name!r}"
        elif annotation.tagged != name and not annotation.erased_until and _is_allowed(index, name):
            # A changed tag is a correction. A first tag, or a copy's, overrides no name.
            contents = (face.content for face in index.read_faces([anchor], by="anchor"))
            is_changed = bool(annotation.tagged) and len(index.read_files(contents)) == 1
            is_pending = is_changed or not annotation.person
            index.annotations.update([anchor], tagged=name, is_pending=is_pending)


def _is_allowed(index: Index, name: str) -> bool:
    """No tag brings back a name that was erased, unless the user has enrolled it again."""
    state = index.read_state()
    return state.hash_name(name) not in state.erased_names or fold_name(name) in map(
        fold_name, index.records.read_people().values()
    )


def add_area(
    index: Index, space: FeatureSpace, content: int, page: int, box: Box, patch: Image.Image
) -> IndexedFace:
    """A face that was marked and not detected. Its signature is zero, so it is never grouped."""
    face = IndexedFace(0, content, page, box, 0, patch_hash=hash_patch(patch))
    key = index.add_face(face, bytes(space.record_type.itemsize), create_thumbnail(patch))
    index.invalidate_groups()
    return face._replace(id=key, anchor=key)
