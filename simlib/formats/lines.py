"""A long text file, gzipped or not, as a stream. Bytes that are not UTF-8 become U+FFFD."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from simlib.spec.errors import InputError

MAX_CHARACTERS = 2**34
MAX_LINE_CHARACTERS = 2**20
BLOCK_CHARACTERS = 2**18


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def read_blocks(path: Path, max_characters: int | None = None) -> Iterator[str]:
    """Yield many whole lines at a time. Every kind of line end becomes a newline."""
    opener, read = gzip.open if is_gzipped(path) else open, 0
    most = max_characters or MAX_CHARACTERS
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            while block := file.read(BLOCK_CHARACTERS):
                rest = file.readline(MAX_LINE_CHARACTERS)
                read += len(block) + len(rest)
                if len(rest) == MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters: remove that line"
                    )
                if max(read, path.stat().st_size) > most:
                    raise InputError(f"{path} holds over {most >> 30} GiB: keep fewer steps of it")
                yield block + rest
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}): copy it again") from None


def read_lines(path: Path, max_characters: int | None = None) -> Iterator[tuple[int, str]]:
    """Yield each line, without its end, and its number from 1."""
    lines = (
        line for block in read_blocks(path, max_characters) for line in block.removesuffix("\n").split("\n")
    )
    return enumerate(lines, 1)
