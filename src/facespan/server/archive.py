"""Many files as one ZIP archive, which is sent while it is being made."""

import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, override

from facespan._core.errors import InputError
from facespan.library.export import create_allocator

_CHUNK_BYTES = 2**20


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    @override
    def write(self, content: Any) -> int:
        self._chunks.append(bytes(content))
        return len(content)

    def drain(self) -> bytes:
        content, self._chunks = b"".join(self._chunks), []
        return content


def stream_archive(files: Iterable[tuple[str, Callable[[], str]]]) -> Iterator[bytes]:
    """Each file is its name and a function that finds it. `missing.txt` lists those not found."""
    pipe, allocate_name, missing = _Pipe(), create_allocator(()), []
    with zipfile.ZipFile(pipe, "w") as archive:
        for file_name, find_path in files:
            try:
                file = (path := Path(find_path())).open("rb")
            except InputError, OSError:
                missing.append(file_name)
                continue
            name = allocate_name(path.stem, path.suffix)
            info = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
            with file, archive.open(info, "w") as member:
                for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
                    member.write(chunk)
                    yield pipe.drain()
        if missing:
            lines = ["These have moved, or are on a disk that is not connected:", *missing, ""]
            archive.writestr("missing.txt", "\n".join(lines).encode(errors="replace"))
    yield pipe.drain()
