"""The one way to open a user's file, gzipped or not."""

import gzip
import stat
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import Path

from simlib.spec.errors import InputError

MAX_GZIP_RATIO = 200
"""Real logs unzip to 20 or 30 times their size, and one byte over and over to 1,000 times."""
FREE_GZIP_BYTES = 2**25
"""So much may unzip at any ratio."""
_CHUNK_BYTES = 2**22
_STREAMED_BYTES = 2**14


class _Unzipped(gzip.GzipFile):
    """Refuses a small file that holds very much, without reading it to its end."""

    def __init__(self, file: BufferedReader) -> None:
        super().__init__(fileobj=file)
        self._zipped, self._unzipped_bytes = file, 0

    def read1(self, size: int = -1) -> bytes:
        chunk = super().read1(size)
        self._unzipped_bytes += len(chunk)
        if self._unzipped_bytes > max(FREE_GZIP_BYTES, MAX_GZIP_RATIO * self._zipped.tell()):
            raise InputError(
                f"{self.name} unzips to over {MAX_GZIP_RATIO} times its size: if that is right, unzip it"
            )
        return chunk


def check_file(path: Path) -> None:
    """Refuse what is missing, or is no plain file. A pipe would block, and can be read only once."""
    try:
        mode = path.stat().st_mode
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    if stat.S_ISDIR(mode):
        raise InputError(f"{path} is a folder: name a file")
    if not stat.S_ISREG(mode):
        raise InputError(f"{path} is a pipe or a device: save its content as a file, and name that")


@contextmanager
def opened(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file, to be read with ``read1``. It is unzipped if it is gzipped, whatever its name."""
    check_file(path)
    try:
        with path.open("rb") as file:
            yield _Unzipped(file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}): copy it again") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; check its permissions and disk") from None


def read_head(path: Path, size_bytes: int) -> bytes:
    """Return a file's first bytes."""
    chunks = []
    with opened(path) as file:
        while size_bytes and (chunk := file.read1(min(size_bytes, _CHUNK_BYTES))):
            chunks.append(chunk)
            size_bytes -= len(chunk)
    return b"".join(chunks)


def read_bytes(path: Path, max_bytes: int) -> bytes:
    check_file(path)
    check_size(path, path.stat().st_size, max_bytes)
    content = read_head(path, max_bytes + 1)
    check_size(path, len(content), max_bytes)
    return content


def read_chunks(path: Path, max_bytes: int) -> Iterator[bytes]:
    """Yield a file piece by piece, without a byte-order mark."""
    with opened(path) as file:
        check_size(path, path.stat().st_size, max_bytes)
        size_bytes = 0
        while chunk := file.read1(_STREAMED_BYTES):
            check_size(path, size_bytes + len(chunk), max_bytes)
            yield (chunk if size_bytes else chunk.removeprefix(BOM_UTF8)) or b" "
            size_bytes += len(chunk)


def check_size(path: Path, size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        limit = f"{max_bytes >> 20:,} MiB" if max_bytes % 2**20 == 0 else f"{max_bytes} bytes"
        raise InputError(f"{path}: such a file may hold at most {limit}, unzipped; give a shorter one")
