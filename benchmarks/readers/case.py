"""What the benchmark needs to know of one reader."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    usual: str
    """What a file of the usual size holds."""
    write: Callable[[Path, int], Path]
    """Make a file in a folder, of so many times the usual size."""
    read: Callable[[Path], object]
    too_much: tuple[Callable[[Path], Path], ...]
    """Each makes a file in a folder that is past one of the reader's limits."""


def gzipped(path: Path, head: bytes, body: bytes, size_bytes: int) -> Path:
    """Write a small file that unpacks to ``head`` and then ``body`` over and over."""
    block = body * (2**24 // len(body))
    path.write_bytes(gzip.compress(head) + gzip.compress(block) * -(-size_bytes // len(block)))
    return path
