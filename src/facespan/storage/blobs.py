"""A table of checksummed bytes, which is only appended to, and erased by blanking rows in place."""

import json
import sqlite3
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from facespan.storage.pictures import CorruptGalleryError

IN_ID_LIST = "IN (SELECT value FROM json_each(?))"


def format_id_list(numbers: Iterable[int]) -> tuple[str]:
    """The parameters for `IN_ID_LIST`."""
    return (json.dumps([*map(int, numbers)]),)


@dataclass(frozen=True)
class Blobs:
    connection: sqlite3.Connection
    table: str

    def create(self) -> None:
        columns = "id INTEGER PRIMARY KEY, checksum INTEGER, content BLOB"
        self.connection.execute(f"CREATE TABLE {self.table} ({columns})")

    def drop(self) -> None:
        self.connection.execute(f"DROP TABLE IF EXISTS {self.table}")

    def get_last_key(self) -> int:
        return self.connection.execute(f"SELECT max(id) FROM {self.table}").fetchone()[0] or 0

    def add(self, key: int, content: bytes | None) -> None:
        """Keys must be added in ascending order."""
        row = (key, content and zlib.crc32(content, key), content)
        self.connection.execute(f"INSERT INTO {self.table} VALUES (?, ?, ?)", row)

    def replace_row(self, key: int, content: bytes) -> None:
        query = f"UPDATE {self.table} SET checksum = ?, content = ? WHERE id = ?"
        self.connection.execute(query, (zlib.crc32(content, key), content, key))

    def read(self, keys: Iterable[int]) -> dict[int, bytes]:
        """Read the rows with these keys that have not been erased."""
        columns, contents = "id, checksum, CAST(content AS BLOB)", {}
        query = f"SELECT {columns} FROM {self.table} WHERE id {IN_ID_LIST} AND content IS NOT NULL"
        for key, checksum, content in self.connection.execute(query, format_id_list(keys)):
            if checksum != zlib.crc32(content, key):
                raise CorruptGalleryError(f"a row of {self.table} does not match its checksum")
            contents[key] = content
        return contents

    def list_keys(self) -> list[int]:
        """List the keys of the rows that have not been erased, in order."""
        query = f"SELECT id FROM {self.table} WHERE checksum IS NOT NULL ORDER BY id"
        return [key for (key,) in self.connection.execute(query)]

    def erase_rows(self, keys: Iterable[int]) -> None:
        query = f"UPDATE {self.table} SET checksum = NULL, content = NULL WHERE id = ?"
        self.connection.executemany(query, zip(keys))
