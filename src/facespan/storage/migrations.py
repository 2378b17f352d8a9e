"""The older formats. Each is read as it is, and migrated by the first change."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, override

from facespan.storage import annotations
from facespan.storage.annotations import MAX_REFERENCES
from facespan.storage.blobs import IN_ID_LIST, Blobs, format_id_list
from facespan.storage.pictures import CorruptGalleryError, StoredFace
from facespan.storage.records import FORMAT_VERSION, SMALL_TABLES, Records


class _Format4Records(Records):
    """Format 4 has no embeddings among its pictures, and no metadata for people."""

    _embedding_column = _metadata_column = "NULL"

    @override
    def migrate(self) -> Records:
        self._run("ALTER TABLE pictures ADD COLUMN embedding BLOB")
        self._run("ALTER TABLE people ADD COLUMN metadata TEXT")
        self._run(f"PRAGMA user_version = {FORMAT_VERSION}")
        return Records(self.connection)


class _Format3Records(_Format4Records):
    """Format 3 has no history. Its library keys decisions by face id, and has no picture hashes."""

    has_current_library = False

    @override
    def list_history_keys(self) -> list[int]:
        return []

    @override
    def migrate(self) -> Records:
        records = super().migrate()
        records.set_metadata("settings", self.read_settings())
        records.history.create()
        if state := self.get_metadata("library"):
            del state["grouped"]
            state["last_swept_id"] = state["last_grouped_id"] = self._migrate_library()
            records.set_metadata("library", state)
        return records

    def _migrate_library(self) -> int:
        """Returns the last face's id."""
        for table, columns in {
            "contents": ["picture BLOB", "dropped_depth INTEGER", "date TEXT", "is_video INTEGER"],
            "faces": ["anchor INTEGER", "patch BLOB", "start REAL", "stop REAL"],
        }.items():
            for column in columns:
                self._run(f"ALTER TABLE library_{table} ADD COLUMN {column}")
        self._run("UPDATE library_faces SET anchor = id")
        self._run("CREATE INDEX library_faces_by_anchor ON library_faces (anchor)")
        self._run("CREATE INDEX library_files_by_content ON library_files (content)")
        self._run(f"CREATE TABLE library_annotations ({annotations.COLUMNS})")
        Blobs(self.connection, "library_means").create()
        members = defaultdict(list)
        for face_id, group in self._run("SELECT id, cluster FROM library_faces"):
            members[group].append(face_id)
        rows = {}
        for face_id, text in self._run("SELECT * FROM library_decisions").fetchall():
            fields = json.loads(text)
            groups = fields.pop("not_groups", ())
            fields["apart_from"] = [key for n in groups for key in members[n][:MAX_REFERENCES]]
            fields["is_ignored"] = bool(fields.pop("ignored", 0))
            fields["erased_until"] = fields.pop("is_erased", 0) * self.get_next_photo_id()
            rows[face_id] = annotations.parse_annotation(json.dumps(fields))
        texts = zip(rows, map(annotations.format_annotation, rows.values()), strict=True)
        self._run_many("INSERT INTO library_annotations VALUES (?, ?)", texts)
        self._run("DROP TABLE library_decisions")
        return Blobs(self.connection, "library_thumbnails").get_last_key()


class _Format2Records(_Format3Records):
    """Its one model was dlib's. The features that it cached have digests that no longer match."""

    @override
    def read_settings(self) -> dict[str, Any] | None:
        fields = self.get_metadata("settings")
        directory = fields.pop("model", None)
        # In format 1, the hash of the network's files marks its use.
        if any([fields.pop("networks", False), fields.pop("model_hash", None)]):
            fields |= {"model": "dlib", "model_directory": directory}
        return fields


class _Format1Records(_Format2Records):
    """Its `photos` table holds the grey crops, and it has no portraits or paths."""

    @override
    def read_faces(self, photos: Sequence[int]) -> Iterator[tuple[int, StoredFace]]:
        query = f"SELECT id, digest, CAST(crop AS BLOB) FROM photos WHERE id {IN_ID_LIST}"
        for photo, digest, crop in self._run(query, format_id_list(photos)):
            if crop is None:
                raise CorruptGalleryError("a photo does not match its checksum")
            yield photo, StoredFace(digest, crop, None, None)

    @override
    def migrate(self) -> Records:
        settings, records = self.read_settings(), Records(self.connection)
        for table in SMALL_TABLES:
            self._run(f"ALTER TABLE {table} RENAME TO old_{table}")
        records.create()
        records.set_metadata("settings", settings)
        self._run("INSERT INTO people SELECT id, name, NULL FROM old_people")
        query = "SELECT id, person, digest, CAST(crop AS BLOB) FROM old_photos ORDER BY id"
        for photo, person, digest, crop in self._run(query):
            stored = StoredFace(digest, crop, None, None)
            stored.to_face()  # Damage must not get a new checksum.
            records.add_photo(person, stored, photo)
        for table in ("arrays", *(f"old_{table}" for table in SMALL_TABLES)):
            self._run(f"DROP TABLE {table}")
        return records

    @override
    def _list_sealed_values(self) -> list[Any]:
        (array_count,) = self._run("SELECT count(*) FROM arrays").fetchone()
        return [[*self.read_people().items()], [*self.read_owners_by_digest().items()], array_count]


def open_records(connection: sqlite3.Connection, version: int) -> Records:
    formats = {1: _Format1Records, 2: _Format2Records, 3: _Format3Records, 4: _Format4Records}
    return formats.get(version, Records)(connection)
