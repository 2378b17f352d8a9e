"""The tables of a scanned library.

A file has a *content*, which is a hash of its bytes, and faces belong to contents. When the last
file of a content goes, its annotated faces stay as *tombstones*: a box and hashes, and no picture.
"""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple

from facespan._core.errors import InputError
from facespan._core.face import Box
from facespan.io.text import fold_name
from facespan.storage import annotations
from facespan.storage.blobs import IN_ID_LIST, Blobs, format_id_list
from facespan.storage.database import open_reader, open_writer
from facespan.storage.records import Records

_TABLES = {
    "folders": "path BLOB PRIMARY KEY, is_dropped INTEGER",
    "files": "path BLOB PRIMARY KEY, content INTEGER, stamp TEXT, sidecar TEXT, mount BLOB",
    "contents": "content INTEGER PRIMARY KEY, size INTEGER, prior TEXT, min_face INTEGER, "
    "width INTEGER, height INTEGER, picture BLOB, "
    "dropped_depth INTEGER, date TEXT, is_video INTEGER",
    "faces": "id INTEGER PRIMARY KEY, content INTEGER, page INTEGER, box TEXT, cluster INTEGER, "
    "anchor INTEGER, patch BLOB, start REAL, stop REAL",
    "annotations": annotations.COLUMNS,
}
_FILES_INDEX = "CREATE INDEX IF NOT EXISTS library_files_by_content ON library_files (content)"
_IS_LIVE = "+content IN (SELECT content FROM library_files)"


class File(NamedTuple):
    content: int
    stamp: str
    """Its size and time."""
    sidecar: str
    """The same of its sidecars."""
    mount: str
    """Where the disk that holds it is mounted."""


class ContentRecord(NamedTuple):
    size: int
    pipeline: str | None
    """Identifies the detector and the encoder that it was searched with. None in a tombstone."""
    min_face: int | None
    width: int
    height: int
    picture_hash: bytes | None = None
    dropped_depth: int | None = None
    """If it was erased with a directory, the number of path components below that directory."""
    date: str | None = None
    is_video: bool | None = None


class IndexedFace(NamedTuple):
    id: int
    content: int
    page: int
    """In a video, the number of the searched frame that shows the face best."""
    box: Box
    group: int | None = None
    """0 if it is in no group, and None until that is known."""
    anchor: int = 0
    patch_hash: bytes | None = None
    start: float | None = None
    end: float | None = None


@dataclass
class State:
    token: str = field(default_factory=token_hex)
    """Distinguishes the regions that this gallery wrote from those of other programs."""
    min_face: int | None = None
    excludes: list[str] = field(default_factory=list)
    erased_names: list[str] = field(default_factory=list)
    """The `hash_name` of each erased name."""
    encoder: str = ""
    """The digest of the encoder that made the signatures."""
    changes: int = 0
    """Incremented by each change of the faces, as `file_changes` is by each of the files."""
    file_changes: int = 0
    last_group: int = 0
    last_grouped_id: int = 0
    last_swept_id: int = 0
    """The last face's id when a scan last ran to its end."""

    def hash_name(self, name: str) -> str:
        text = f"{self.token} erased {fold_name(name)}"
        return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class Index:
    """The tables, inside one transaction."""

    def __init__(self, records: Records) -> None:
        self.records, connection = records, records.connection
        self._run, self._run_many = connection.execute, connection.executemany
        self.annotations = annotations.Annotations(records)
        self.signatures = Blobs(connection, "library_signatures")
        self.thumbnails = Blobs(connection, "library_thumbnails")
        self.means = Blobs(connection, "library_means")

    def exists(self) -> bool:
        return self.records.get_metadata("library") is not None

    def create(self) -> None:
        for table, columns in _TABLES.items():
            self._run(f"CREATE TABLE library_{table} ({columns})")
        for column in ("content", "anchor"):
            self._run(f"CREATE INDEX library_faces_by_{column} ON library_faces ({column})")
        self._run(_FILES_INDEX)
        for blobs in (self.signatures, self.thumbnails, self.means):
            blobs.create()
        self.records.set_metadata("library", asdict(State()))

    def read_state(self) -> State:
        return State(**self.records.get_metadata("library"))

    def update_state(self, **state: Any) -> None:
        self.records.set_metadata("library", asdict(self.read_state()) | state)

    def invalidate_groups(self) -> None:
        annotations.invalidate_groups(self.records)

    def count_file_change(self) -> None:
        self.update_state(file_changes=self.read_state().file_changes + 1)

    def list_directories(self, dropped: bool = False) -> list[str]:
        """List the scanned directories, or with `dropped` the excluded ones."""
        query = "SELECT path FROM library_folders WHERE is_dropped = ? ORDER BY path"
        return [os.fsdecode(path) for (path,) in self._run(query, (dropped,))]

    def set_directories(self, paths: Iterable[str], is_dropped: bool = False) -> None:
        rows = [(os.fsencode(path), is_dropped) for path in paths]
        self._run_many("INSERT OR REPLACE INTO library_folders VALUES (?, ?)", rows)

    def read_files(self, contents: Iterable[int] | None = None) -> dict[str, File]:
        rows, decode_mount = self._select("files", "content", contents), cache(os.fsdecode)
        return {
            os.fsdecode(path): File(content, stamp, sidecar, decode_mount(mount))
            for path, content, stamp, sidecar, mount in rows
        }

    def read_photo_table(self) -> list[tuple[int, bytes, str, int]]:
        """(content, one of its paths, date, whether a video), the newest first.

        Where the camera left no date, that of the file stands in.
        """
        seconds = "substr(stamp, instr(stamp, ' ') + 1) / 1000000000"
        return self._run(
            f"SELECT content, min(path), coalesce(date, strftime('%Y-%m-%dT%H:%M:%S', {seconds}, "
            "'unixepoch', 'localtime'), ''), coalesce(is_video, 0) "
            "FROM library_files JOIN library_contents USING (content) "
            "GROUP BY content ORDER BY 3 DESC, 2 DESC"
        ).fetchall()

    def set_file(self, path: str, file: File) -> None:
        row = (os.fsencode(path), *file[:-1], os.fsencode(file.mount))
        self._run("INSERT OR REPLACE INTO library_files VALUES (?, ?, ?, ?, ?)", row)

    def delete_paths(self, files: Iterable[str], directories: Iterable[str] = ()) -> None:
        for table, paths in (("files", files), ("folders", directories)):
            rows = zip(map(os.fsencode, paths))
            self._run_many(f"DELETE FROM library_{table} WHERE path = ?", rows)

    def read_contents(self, keys: Iterable[int] | None = None) -> dict[int, ContentRecord]:
        return {
            row[0]: ContentRecord(*row[1:]) for row in self._select("contents", "content", keys)
        }

    def read_sizes(self, pipeline: str, min_face: int | None) -> dict[int, int]:
        """Return the size in bytes of each content that was searched with these settings."""
        query = "SELECT content, size FROM library_contents WHERE prior = ? AND min_face IS ?"
        return dict(self._run(f"{query} AND picture IS NOT NULL", (pipeline, min_face)))

    def read_picture_hashes(self) -> dict[int, bytes]:
        query = "SELECT content, picture FROM library_contents WHERE picture IS NOT NULL"
        return dict(self._run(query))

    def set_content(self, key: int, content: ContentRecord) -> None:
        row = (key, *content)
        self._run(
            f"INSERT OR REPLACE INTO library_contents VALUES ({', '.join('?' * len(row))})", row
        )

    def set_pipeline(self, contents: Iterable[int], pipeline: str | None) -> None:
        query = f"UPDATE library_contents SET prior = ? WHERE content {IN_ID_LIST}"
        self._run(query, (pipeline, *format_id_list(contents)))

    def list_orphans(self) -> list[int]:
        """The contents that no file has any more, and that are not yet tombstones."""
        return self._select_column(
            "SELECT content FROM library_contents WHERE prior IS NOT NULL "
            "AND content NOT IN (SELECT content FROM library_files)"
        )

    def delete_empty_tombstones(self) -> None:
        self._run(
            "DELETE FROM library_contents WHERE prior IS NULL AND dropped_depth IS NULL "
            "AND content NOT IN (SELECT content FROM library_faces)"
        )

    def read_face_table(self, contents: Iterable[int] | None = None) -> list[tuple[int, ...]]:
        """(id, content, page, group or −1, anchor, whether in a video), without tombstones."""
        query = (
            "SELECT id, content, page, coalesce(cluster, -1), anchor, start IS NOT NULL "
            "FROM library_faces WHERE {} ORDER BY id"
        )
        if contents is None:
            return self._run(query.format(_IS_LIVE)).fetchall()
        return self._run(query.format(f"content {IN_ID_LIST}"), format_id_list(contents)).fetchall()

    def find_contents(self, groups: Iterable[int], ids: Iterable[int]) -> list[int]:
        """List the contents with a face in one of `groups`, or whose id or anchor is in `ids`."""
        keys = format_id_list(ids)
        return self._select_column(
            f"SELECT DISTINCT +content FROM library_faces "
            f"WHERE cluster {IN_ID_LIST} OR id {IN_ID_LIST} OR anchor {IN_ID_LIST}",
            *format_id_list(groups),
            *keys,
            *keys,
        )

    def use_encoder(self, encoder: str) -> None:
        """Erase the signatures, unless they are this encoder's."""
        if self.read_state().encoder != encoder:
            self.signatures.drop()
            self.signatures.create()
            self.update_state(encoder=encoder)
            self.invalidate_groups()

    def list_unencoded_ids(self, encoder: str) -> range:
        """The face ids that still lack a row in `signatures` from this encoder."""
        last_id = self.signatures.get_last_key() if self.read_state().encoder == encoder else 0
        return range(last_id + 1, self.thumbnails.get_last_key() + 1)

    def read_faces(self, keys: Iterable[int], by: str = "id") -> list[IndexedFace]:
        """`by` is "id", "content" or "anchor"."""
        return [*map(_parse_face, self._select("faces", by, keys))]

    def count_faces(self) -> int:
        # SQLite takes a blob's length from the row's header.
        query = "SELECT count(length(content)) FROM library_signatures"
        return self._select_column(query)[0]

    def add_face(self, face: IndexedFace, signature: bytes | None, thumbnail: bytes | None) -> int:
        """Add the face under a new id, which is returned and never reused."""
        key = self.thumbnails.get_last_key() + 1
        self.signatures.add(key, signature)
        self.thumbnails.add(key, thumbnail)
        box = " ".join(map(str, face.box))
        row = (key, face.content, face.page, box, face.group, face.anchor or key, *face[-3:])
        self._run("INSERT INTO library_faces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        return key

    def erase_faces(self, ids: Collection[int]) -> None:
        self.signatures.erase_rows(ids)
        self.thumbnails.erase_rows(ids)
        if ids:
            self.invalidate_groups()

    def delete_faces(self, ids: Collection[int]) -> None:
        self.erase_faces(ids)
        self._run(f"DELETE FROM library_faces WHERE id {IN_ID_LIST}", format_id_list(ids))

    def set_groups(self, groups: Mapping[int, int]) -> None:
        self._run_many("UPDATE library_faces SET cluster = ?2 WHERE id = ?1", groups.items())

    def set_anchors(self, anchors: Mapping[int, int]) -> None:
        self._run_many("UPDATE library_faces SET anchor = ?2 WHERE id = ?1", anchors.items())

    def rewrite_tables(self, *tables: str) -> None:
        """Recreate the tables, so that they keep no stale copy of a deleted name or path."""
        for table in tables:
            self._run(f"ALTER TABLE library_{table} RENAME TO stale")
            self._run(f"CREATE TABLE library_{table} ({_TABLES[table]})")
            self._run(f"INSERT INTO library_{table} SELECT * FROM stale")
            self._run("DROP TABLE stale")
        self._run(_FILES_INDEX)

    def _select(self, table: str, column: str, keys: Iterable[int] | None) -> list[Any]:
        query = f"SELECT * FROM library_{table}"
        if keys is None:
            return self._run(query).fetchall()
        return self._run(f"{query} WHERE {column} {IN_ID_LIST}", format_id_list(keys)).fetchall()

    def _select_column(self, query: str, *parameters: str) -> list[int]:
        return [value for (value,) in self._run(query, parameters)]


@contextmanager
def open_index(path: Path, to_change: bool = False) -> Iterator[Index]:
    """A library of an older format is migrated first."""
    if not to_change:
        with open_reader(path) as records:
            _check_exists(path, index := Index(records))
            if records.has_current_library:
                yield index
                return
    with open_writer(path) as records:
        _check_exists(path, index := Index(records))
        yield index


def _check_exists(path: Path, index: Index) -> None:
    if not index.exists():
        raise InputError(f"{path}: it has no library yet; scan a folder first")


def _parse_face(row: tuple[Any, ...]) -> IndexedFace:
    left, top, right, bottom = map(int, row[3].split())
    return IndexedFace._make((*row[:3], (left, top, right, bottom), *row[4:]))
