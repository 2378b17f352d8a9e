"""The gallery's tables: names and faces, which are the source data, and a cache of features.

Their design serves erasure. When SQLite rebalances a table it can leave stale copies of rows, which
`secure_delete` does not reach. So the small tables are dropped and recreated, and the large ones
are never rebalanced: rows are only appended, and are erased by setting them to NULL.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from secrets import token_hex
from typing import Any

from facespan.storage.blobs import IN_ID_LIST, Blobs, format_id_list
from facespan.storage.names import check_new_name
from facespan.storage.pictures import CorruptGalleryError, StoredFace

FORMAT_VERSION = 5

SMALL_TABLES = {
    "notes": "key TEXT PRIMARY KEY, value TEXT NOT NULL",
    "people": "id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, metadata TEXT",
    "photos": "id INTEGER PRIMARY KEY, person INTEGER NOT NULL, digest TEXT NOT NULL",
}
_PICTURE_BLOBS = "source BLOB, crop BLOB, portrait BLOB, embedding BLOB"
_PICTURES = f"id INTEGER PRIMARY KEY, checksum INTEGER, {_PICTURE_BLOBS}"


class Records:
    """The tables, inside one transaction."""

    has_current_library = True
    """If not, its library can be read only after `migrate`."""
    _embedding_column, _metadata_column = "embedding", "metadata"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._run, self._run_many = connection.execute, connection.executemany
        self.history = Blobs(connection, "history")
        self.journal: dict[int, Any] = {}
        """Each annotation that this transaction has written, as it was before."""

    def create(self) -> None:
        for table, columns in (*SMALL_TABLES.items(), ("pictures", _PICTURES)):
            self._run(f"CREATE TABLE {table} ({columns})")
        self.history.create()
        self._run(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """An exception reverses what was done inside, and leaves the transaction open."""
        self._run("SAVEPOINT step")
        try:
            yield
        except BaseException:
            if self.connection.in_transaction:  # A full disk has already reversed all of it.
                self._run("ROLLBACK TO step")
            raise
        self._run("RELEASE step")

    def migrate(self) -> Records:
        """Bring the file to the current format, and return its tables."""
        return self

    def list_history_keys(self) -> list[int]:
        return self.history.list_keys()

    def read_settings(self) -> dict[str, Any] | None:
        return self.get_metadata("settings")

    def get_metadata(self, key: str) -> Any:
        """A JSON value from the table that the file calls `notes`."""
        row = self._run("SELECT CAST(value AS TEXT) FROM notes WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0] or "")

    def set_metadata(self, key: str, value: Any) -> None:
        self._run("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, json.dumps(value)))

    def read_people(self) -> dict[int, str]:
        return dict(self._run("SELECT id, name FROM people ORDER BY id"))

    def add_person(self, name: str) -> int:
        """Returns their id. That of someone who has been removed is never given again."""
        check_new_name(name)
        person = self._get_last_person() + 1
        self._run("INSERT INTO people VALUES (?, ?, NULL)", (person, name))
        return person

    def read_person_metadata(self) -> dict[int, str]:
        """Return the JSON of each person who has metadata."""
        column = self._metadata_column
        return dict(self._run(f"SELECT id, {column} FROM people WHERE {column} IS NOT NULL"))

    def set_person_metadata(self, person: int, text: str | None) -> None:
        self._run("UPDATE people SET metadata = ? WHERE id = ?", (text, person))

    def _get_last_person(self) -> int:
        (last,) = self._run("SELECT max(id) FROM people").fetchone()
        return max(last or 0, self.get_metadata("last_person") or 0)

    def get_next_photo_id(self) -> int:
        return (self._run("SELECT max(id) FROM pictures").fetchone()[0] or 0) + 1

    def read_owners(self) -> dict[int, int]:
        """Return each photo's person id, by the photo's id."""
        return dict(self._run("SELECT id, person FROM photos ORDER BY id"))

    def read_owners_by_digest(self) -> dict[str, int]:
        return dict(self._run("SELECT digest, person FROM photos ORDER BY person, digest"))

    def read_digests(self) -> dict[int, str]:
        return dict(self._run("SELECT id, digest FROM photos"))

    def find_photo(self, digest: str) -> int:
        """Its id, or 0."""
        query = "SELECT max(id) FROM photos WHERE digest = ?"
        return self._run(query, (digest,)).fetchone()[0] or 0

    def add_photo(self, person: int, face: StoredFace, photo: int | None = None) -> int:
        """Returns its id. That of an erased photo is never given again."""
        blobs = (face.source, face.crop, face.portrait, face.embedding)
        row = (photo, zlib.crc32(b"".join(filter(None, blobs))), *blobs)
        photo = self._run("INSERT INTO pictures VALUES (?, ?, ?, ?, ?, ?)", row).lastrowid or 0
        self._run("INSERT INTO photos VALUES (?, ?, ?)", (photo, person, face.digest))
        return photo

    def read_faces(self, photos: Sequence[int]) -> Iterator[tuple[int, StoredFace]]:
        """Yield the faces of those of `photos` that still exist."""
        columns = f"id, checksum, digest, crop, portrait, source, {self._embedding_column}"
        query = f"SELECT {columns} FROM photos JOIN pictures USING (id)"
        for photo, checksum, *fields in self._run(
            f"{query} WHERE id {IN_ID_LIST}", format_id_list(photos)
        ):
            face = StoredFace(*fields)
            blobs = [*filter(None, (face.source, face.crop, face.portrait, face.embedding))]
            is_bytes = all(isinstance(blob, bytes) for blob in blobs)
            if not is_bytes or checksum != zlib.crc32(b"".join(blobs)):
                raise CorruptGalleryError("a photo does not match its checksum")
            yield photo, face

    def read_cached_encoders(self) -> dict[str, str]:
        """Return the digest of each encoder whose features are cached."""
        return self.get_metadata("described") or {}

    def reset_feature_cache(self, encoder: str, digest: str) -> None:
        """Drop all cached features but those of this version of this encoder."""
        stored = self.read_cached_encoders()
        for name, _ in stored.items() - {(encoder, digest)}:
            self.get_feature_table(name).drop()
        if stored.get(encoder) != digest:
            self.get_feature_table(encoder).create()
        self.set_metadata("described", {encoder: digest})

    def get_last_cached_id(self, encoder: str, digest: str) -> int:
        """Return the id up to which all photos have features from this version of this encoder."""
        return (
            self.get_feature_table(encoder).get_last_key()
            if self.read_cached_encoders().get(encoder) == digest
            else 0
        )

    def get_feature_table(self, encoder: str) -> Blobs:
        """The table's keys are the photos' ids."""
        if not encoder.isidentifier():
            raise CorruptGalleryError("its layout is not a gallery's")
        return Blobs(self.connection, f"{encoder}_descriptions")

    def rewrite(
        self,
        people: Mapping[int, str],
        owners: Mapping[int, int],
        restored_digests: Mapping[int, str] = {},
    ) -> None:
        """Let these be everyone and every photo. The tables keep no trace of other names, but
        other photos keep their pictures until `erase_pictures`."""
        digests, attached = {**restored_digests, **self.read_digests()}, self.read_person_metadata()
        metadata = {key: self.get_metadata(key) for key in ("settings", "described", "library")}
        metadata["last_person"] = self._get_last_person()
        for table, columns in SMALL_TABLES.items():
            self._run(f"DROP TABLE {table}")
            self._run(f"CREATE TABLE {table} ({columns})")
        for key, value in metadata.items():
            self.set_metadata(key, value)
        named = ((person, name, attached.get(person)) for person, name in people.items())
        self._run_many("INSERT INTO people VALUES (?, ?, ?)", named)
        rows = ((photo, person, digests[photo]) for photo, person in owners.items())
        self._run_many("INSERT INTO photos VALUES (?, ?, ?)", rows)

    def erase_pictures(self, photos: Collection[int]) -> None:
        for encoder in self.read_cached_encoders():
            self.get_feature_table(encoder).erase_rows(photos)
        blanks = "checksum = NULL, source = NULL, crop = NULL, portrait = NULL, embedding = NULL"
        self._run_many(f"UPDATE pictures SET {blanks} WHERE id = ?", zip(photos))

    def write_checksum(self) -> None:
        """Record a checksum of the names, the photos' owners and the metadata, whose rows have
        none of their own. It differs after every change."""
        self.set_metadata("revision", token_hex(8))
        self.set_metadata("seal", self._compute_checksum())

    def check(self) -> None:
        if self.get_metadata("seal") != self._compute_checksum():
            raise CorruptGalleryError("it does not match its checksum")

    def _compute_checksum(self) -> str:
        metadata = self._run("SELECT * FROM notes WHERE key != 'seal' ORDER BY key").fetchall()
        return _hash_value([metadata, *self._list_sealed_values()])

    def _list_sealed_values(self) -> list[Any]:
        return [self._join_people(), self._join_rows("photos", "person")]

    def compute_fingerprint(self) -> str:
        """A checksum of the people, their photos and the settings."""
        tables = [self._join_people(), self._join_rows("photos", "person || digest")]
        return _hash_value(
            [self.get_metadata("settings"), self.get_metadata("calibration"), *tables]
        )

    def _join_people(self) -> tuple[str | None]:
        return self._join_rows(
            "people", f"name || coalesce(char(9) || {self._metadata_column}, '')"
        )

    def _join_rows(self, table: str, value: str) -> tuple[str | None]:
        # SQLite joins a hundred thousand rows far sooner than Python does.
        lines = f"SELECT id || ' ' || {value} AS line FROM {table} ORDER BY id"
        return tuple(self._run(f"SELECT group_concat(line, char(10)) FROM ({lines})").fetchone())


def _hash_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()
