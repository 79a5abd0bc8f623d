"""A long text file as a stream. Bytes that are not UTF-8 become U+FFFD, since a job's output has some."""

from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO, cast

from simlib.formats.files import check_size, opened
from simlib.formats.limits import COMMS_LOG_BYTES
from simlib.formats.text import check_text
from simlib.spec.errors import InputError

MAX_LINE_CHARACTERS = 2**20
BLOCK_CHARACTERS = 2**18


def read_blocks(path: Path, max_bytes: int = COMMS_LOG_BYTES) -> Iterator[str]:
    """Yield many whole lines at a time. Every kind of line end becomes a newline."""
    with opened(path) as stream, TextIOWrapper(cast(BinaryIO, stream), "utf-8-sig", "replace") as file:
        size_bytes, read = path.stat().st_size, 0
        while block := file.read(BLOCK_CHARACTERS):
            rest = file.readline(MAX_LINE_CHARACTERS)
            check_size(path, max(size_bytes, read + len(block)), max_bytes)
            if not read:
                check_text(path, block)
            if len(rest) == MAX_LINE_CHARACTERS:
                raise InputError(f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters: remove it")
            read += len(block) + len(rest)
            yield block + rest


def read_lines(path: Path, max_bytes: int = COMMS_LOG_BYTES) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, without its end, and its number from 1."""
    return filled_lines(read_blocks(path, max_bytes))


def counted_lines(path: Path, blocks: Iterable[str], max_lines: int) -> Iterator[tuple[int, str]]:
    """Like ``filled_lines``, for a text that fits in memory. Too many are refused before any is parsed."""
    held = list(blocks)
    if sum(block.count("\n") for block in held) > max_lines:
        raise InputError(f"{path}: such a file may hold at most {max_lines:,} lines; give a shorter one")
    return filled_lines(held)


def filled_lines(blocks: Iterable[str], first: int = 1) -> Iterator[tuple[int, str]]:
    for block in blocks:
        if not block.isspace():
            yield from (pair for pair in enumerate(block.split("\n"), first) if pair[1].strip())
        first += block.count("\n")
