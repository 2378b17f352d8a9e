"""Putting what was read into the index, and sweeping out what is gone."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from facespan._core.files import get_stamp
from facespan.library import tag_import
from facespan.library.analysis import FileAnalysis, create_thumbnail
from facespan.library.anchors import LazyPhoto, find_predecessors, transfer_anchors
from facespan.library.change_detection import ChangedFile
from facespan.library.directories import select_under
from facespan.library.hashing import COPY_DISTANCE, PictureIndex, PictureMatch, hash_patch
from facespan.library.results import Scan
from facespan.recognition.feature_space import FeatureSpace
from facespan.storage.annotations import EMPTY
from facespan.storage.index import ContentRecord, File, Index, IndexedFace


@dataclass
class Indexer:
    """Stores one scan's results. `files` is the table as it began."""

    space: FeatureSpace
    pipeline: str
    min_face: int | None
    files: Mapping[str, File]
    named_directories: Sequence[str]
    """Those that the user has asked to scan, now or earlier."""
    outcome: Scan
    dropped_counts: Counter[str] = field(default_factory=Counter)
    """The number of erased photos that reappeared, by their new directory."""
    _pictures: PictureIndex | None = None

    def store_file(self, index: Index, change: ChangedFile, analysis: FileAnalysis) -> None:
        path, pixels = change.path, LazyPhoto(change.path)
        stored = index.read_contents([analysis.content]).get(analysis.content)
        sources = [analysis.content]
        if not stored or (stored.pipeline, stored.min_face) != (self.pipeline, self.min_face):
            if analysis.faces is None:  # Another scan has swept it away meanwhile.
                self.outcome.errors.append(f"{path}: it changed during the scan; scan again")
                return
            matches = self._find_matches(index, path, analysis)
            if self._is_dropped(index, path, matches):
                index.delete_paths([path])  # It may have replaced a file of the library.
                return
            sources += [match.content for match in matches if _is_version(index, match)][:1]
            size = parse_size(change.file)
            record = size, self.pipeline, self.min_face, *analysis.size, analysis.picture_hash
            self._store_faces(index, analysis, pixels, matches)
            index.set_content(
                analysis.content, ContentRecord(*record, None, analysis.date, analysis.is_video)
            )
            self._get_pictures(index).add({analysis.content: analysis.picture_hash})
        index.set_file(path, change.file._replace(content=analysis.content))
        if not self._record_move(index, path, sources):
            self.outcome.read += 1
        self.outcome.notes += analysis.notes
        for note in tag_import.mark_tags(index, self.space, analysis, pixels):
            self.outcome.notes.append(f"{path}: {note}")

    def _get_pictures(self, index: Index) -> PictureIndex:
        self._pictures = self._pictures or PictureIndex(index.read_picture_hashes())
        return self._pictures

    def _find_matches(self, index: Index, path: str, analysis: FileAnalysis) -> list[PictureMatch]:
        """The contents that may be earlier versions of this picture, the likeliest first."""
        matches = self._get_pictures(index).find_matches(analysis.picture_hash)
        same_content = [analysis.content]
        if index.read_contents(same_content) or index.read_faces(same_content, by="content"):
            matches.insert(0, PictureMatch(-1, analysis.content))
        file = self.files.get(path)
        replaced = index.read_contents([file.content]).get(file.content) if file else None
        if file and replaced and not replaced.picture_hash:  # An older format stored none.
            matches.append(PictureMatch(COPY_DISTANCE, file.content))
        return matches

    def _is_dropped(self, index: Index, path: str, matches: Sequence[PictureMatch]) -> bool:
        """Whether it was erased with a directory that the user has not asked to scan again."""
        records = index.read_contents(match.content for match in matches)
        for match in matches:
            if not (record := records.get(match.content)):
                continue
            if record.pipeline is not None and _is_version(index, match):
                return False
            if record.dropped_depth:
                parents = PurePath(path).parents
                directory = str(parents[min(record.dropped_depth, len(parents)) - 1])
                named = select_under([directory], self.named_directories)
                if not select_under(named, [path]):
                    self.dropped_counts[directory] += 1
                    return True
                index.set_content(match.content, record._replace(dropped_depth=None))
        return False

    def _store_faces(
        self,
        index: Index,
        analysis: FileAnalysis,
        pixels: LazyPhoto,
        matches: Sequence[PictureMatch],
    ) -> None:
        predecessors, missed = dict[int, IndexedFace](), dict[int, IndexedFace]()
        for match in matches:
            by_index, others = find_predecessors(index, self.space, analysis, pixels, match)
            annotations = index.annotations.read(f.anchor for f in (*by_index.values(), *others))
            # Of a burst, only an erasure carries over.
            erased = {anchor for anchor, value in annotations.items() if value.erased_until}
            if not _is_version(index, match):
                by_index = {i: face for i, face in by_index.items() if face.anchor in erased}
                others = []
            taken = {face.anchor for face in predecessors.values()}
            predecessors = {
                i: f for i, f in by_index.items() if f.anchor not in taken
            } | predecessors
            missed = {face.anchor: face for face in others} | missed
            if _is_version(index, match) and len(predecessors) == len(analysis.faces or ()):
                break
        replaced = [face.id for face in index.read_faces([analysis.content], by="content")]
        annotations = index.annotations.read([*(f.anchor for f in predecessors.values()), *missed])
        for number, face in enumerate(analysis.faces or ()):
            old = predecessors.get(number)
            group, anchor = (old.group, old.anchor) if old else (None, 0)
            missed.pop(anchor, None)
            row = IndexedFace(
                0, analysis.content, *face[:2], group, anchor, face.patch_hash, face.start, face.end
            )
            is_erased = annotations.get(anchor, EMPTY).erased_until
            index.add_face(row, *((None, None) if is_erased else (face.signature, face.thumbnail)))
        for old in missed.values():
            row = old._replace(content=analysis.content)
            signature = index.signatures.read([old.id]).get(old.id)
            thumbnail = index.thumbnails.read([old.id]).get(old.id)
            if old.start is None:
                row = row._replace(patch_hash=hash_patch(patch := pixels.crop(old.page, old.box)))
                if not thumbnail and not annotations[old.anchor].erased_until:
                    signature = bytes(self.space.record_type.itemsize)
                    thumbnail = create_thumbnail(patch)
            index.add_face(row, signature, thumbnail)
        if replaced:
            index.delete_faces(replaced)

    def _record_move(self, index: Index, path: str, sources: Sequence[int]) -> bool:
        """A file that turns up here has moved, even from a disk that is not there."""
        if path in self.files:
            return False
        moved = [old for old in index.read_files(sources) if not os.path.exists(old)]  # noqa: PTH110
        same_name = [old for old in moved if PurePath(old).name == PurePath(path).name]
        for old in (same_name or moved)[:1]:
            index.delete_paths([old])
            self.outcome.moves[old] = path
        return bool(moved)


def _is_version(index: Index, match: PictureMatch) -> bool:
    """A picture that is merely similar, and is still on the disk, is the next of a burst."""
    return match.distance <= COPY_DISTANCE or not any(
        get_stamp(path) == file.stamp for path, file in index.read_files([match.content]).items()
    )


def sweep_orphans(index: Index, space: FeatureSpace) -> None:
    """Erase the faces that no file has any more. Those that are annotated become tombstones."""
    orphans = index.list_orphans()
    faces = index.read_faces(orphans, by="content")
    annotated = index.annotations.read(face.anchor for face in faces)
    others = index.read_faces(annotated, by="anchor")
    contents = index.read_contents(face.content for face in others)
    index.set_pipeline(orphans, None)
    live = {key for key, content in contents.items() if content.pipeline is not None} - {*orphans}
    versions = {(f.anchor, contents[f.content].picture_hash) for f in others if f.content in live}
    last_swept_id = index.read_state().last_swept_id
    succeeded = {f.anchor for f in others if f.content in live and f.id > last_swept_id}
    transfer_anchors(
        index, space, [f for f in faces if f.anchor in annotated and f.anchor not in succeeded]
    )
    index.erase_faces([face.id for face in faces])
    # No tombstone is needed if only the file's metadata has changed.
    index.delete_faces(
        [
            face.id
            for face in faces
            if face.anchor not in annotated
            or (face.anchor, contents[face.content].picture_hash) in versions
        ]
    )
    if orphans:
        index.delete_empty_tombstones()
    index.update_state(last_swept_id=index.thumbnails.get_last_key())


def parse_size(file: File) -> int:
    size = file.stamp.partition(" ")[0]
    return int(size) if size.isdecimal() else -1
