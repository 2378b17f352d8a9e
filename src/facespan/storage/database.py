"""Opening the gallery file: each use is one transaction, and a foreign file is left alone."""

import json
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from time import monotonic
from urllib.parse import quote

from facespan._core.errors import InputError, UnreadableError
from facespan.storage.migrations import open_records
from facespan.storage.pictures import CorruptGalleryError
from facespan.storage.records import FORMAT_VERSION, Records

APPLICATION_ID = int.from_bytes(b"FSPN")
_LOCK_TIMEOUT = 600
"""Seconds to wait for another process."""
_WARNING_DELAY = 1
"""Seconds after which a warning about the wait is logged."""
_SQLITE_TIMEOUT = 0.1
"""Seconds of each attempt inside SQLite, which Ctrl-C cannot interrupt."""
_CACHE_KIB = 256 * 1024
"""Readers are shut out only once a change is written, and up to this size that is at its end."""


class NoGalleryError(InputError):
    """Nothing has been enrolled at this path yet."""


class StorageError(InputError):
    """The gallery's file is damaged, locked, or on a disk that is full or failing."""


@contextmanager
def open_reader(path: Path) -> Iterator[Records]:
    """Writers wait for this, and other readers behind them: do nothing slow inside."""
    with translate_errors(path):
        if _is_present(path):
            with closing(_connect(path)) as connection:
                connection.execute("BEGIN")
                if version := _read_version(path, connection):
                    yield open_records(connection, version)
                    return
        raise NoGalleryError(f"{path}: there is no gallery here yet; enrol someone first")


@contextmanager
def open_writer(path: Path) -> Iterator[Records]:
    """Open an atomic write transaction. The first use creates the file."""
    with translate_errors(path), _create_file(path), closing(_connect(path)) as connection:
        for setting in ("secure_delete = ON", "synchronous = EXTRA", f"cache_size = -{_CACHE_KIB}"):
            _execute_with_retry(path, connection, f"PRAGMA {setting}")
        if not path.stat().st_size:
            path.chmod(0o600)
        _execute_with_retry(path, connection, "BEGIN IMMEDIATE")
        version = _read_version(path, connection)
        records = open_records(connection, version)
        if version:
            records.check()
            records = records.migrate()
        else:
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            records.create()
        yield records
        records.write_checksum()
        _execute_with_retry(path, connection, "COMMIT")


def format_file_uri(path: PurePath) -> str:
    """The URI has no host, which SQLite refuses, so a Windows share's server is in the path."""
    text = path.as_posix()
    return "file://" + quote(os.fsencode(text if text.startswith("/") else f"/{text}"), safe="/:")


def _is_present(path: Path) -> bool:
    """`Path.exists` would also be false inside a directory that may not be entered."""
    with suppress(FileNotFoundError):
        return bool(path.stat())
    return False


def _execute_with_retry(
    path: Path, connection: sqlite3.Connection, statement: str
) -> sqlite3.Cursor:
    started, has_warned = monotonic(), False
    while True:
        try:
            return connection.execute(statement)
        except sqlite3.OperationalError as error:
            if "BUSY" not in error.sqlite_errorname or monotonic() - started > _LOCK_TIMEOUT:
                raise
        if not has_warned and (has_warned := monotonic() - started > _WARNING_DELAY):
            logging.getLogger("facespan").warning(
                f"{path}: waiting for another program to finish with it"
            )


@contextmanager
def _create_file(path: Path) -> Iterator[None]:
    existed = path.exists()
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    try:
        yield
    except BaseException:
        if not existed and not _is_being_written(path) and not path.stat().st_size:
            path.unlink()
        raise


def _connect(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise InputError(f"{path}: not a facespan gallery, which is a single file")
    uri = format_file_uri(path.resolve())
    # Opening another program's database can change it, so first read it as immutable.
    if path.stat().st_size and not _is_being_written(path):
        application_id = None
        with closing(sqlite3.connect(f"{uri}?immutable=1", uri=True)) as probe:
            try:
                application_id = probe.execute("PRAGMA application_id").fetchone()[0]
            except sqlite3.DatabaseError as error:
                application_id = (
                    APPLICATION_ID if error.sqlite_errorname == "SQLITE_CORRUPT" else None
                )
        if application_id != APPLICATION_ID and not _is_being_written(path):
            raise InputError(f"{path}: not a facespan gallery")
    connection = sqlite3.connect(
        f"{uri}?mode=rw", timeout=_SQLITE_TIMEOUT, isolation_level=None, uri=True
    )
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def _is_being_written(path: Path) -> bool:
    return Path(f"{path.resolve()}-journal").exists()


def _read_version(path: Path, connection: sqlite3.Connection) -> int:
    """The file's format, or 0 if it is empty."""
    kinds = {
        kind for (kind,) in _execute_with_retry(path, connection, "SELECT type FROM sqlite_master")
    }
    owner, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version")
    )
    if not owner and not kinds:
        return 0
    if owner != APPLICATION_ID:
        raise InputError(f"{path}: not a facespan gallery")
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: made by a newer facespan (format {version}); upgrade to open it")
    if version < 1 or not kinds <= {"table", "index"}:
        raise CorruptGalleryError("its layout is not a gallery's")
    return version


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        sqlite3.Error,
        CorruptGalleryError,
        zlib.error,
        json.JSONDecodeError,
        UnicodeDecodeError,
    ) as error:
        name = getattr(error, "sqlite_errorname", "")
        if any(
            cause in name for cause in ("FULL", "IOERR", "BUSY", "READONLY", "CANTOPEN", "PERM")
        ):
            raise StorageError(f"{path}: {error}; the gallery is unchanged") from None
        raise StorageError(
            f"{path}: the gallery is damaged ({error}); it was left as it is"
        ) from None
    except OSError as error:
        raise UnreadableError(error.filename or path, error.strerror or str(error)) from None
