"""Writing a file whole or not at all, and telling whether one has changed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, which replaces `path` if the block succeeds."""
    draft = path.with_name(f".{token_hex(8)}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def get_stamp(path: str) -> str:
    """The file's size and time, or nothing if it cannot be reached."""
    try:
        status = os.stat(path)  # noqa: PTH116 (For 100,000 files, pathlib takes seconds.)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
