"""The formats that ``replay`` reads, told apart by content. A new one is a module and a line here."""

import gzip
import zlib
from pathlib import Path

from simlib.formats import aicb, astra_text, chakra, kineto, simai_text
from simlib.formats.trace import TraceFormat
from simlib.spec.errors import InputError

FORMATS: tuple[TraceFormat, ...] = (  # the first that recognises a file reads it
    chakra.FORMAT,
    kineto.FORMAT,
    aicb.FORMAT,
    simai_text.FORMAT,
    astra_text.FORMAT,
)
HEAD_BYTES = 2**16


def format_of(path: Path) -> TraceFormat:
    head = _head(path)
    for candidate in FORMATS:
        if candidate.recognises(head):
            return candidate
    fault = "is in no known format" if head.strip() else "is empty"
    raise InputError(f"{path} {fault}: replay reads {', '.join(each.name for each in FORMATS)}")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head.startswith(b"\x1f\x8b"):
        return head
    try:
        with gzip.open(path) as unzipped:
            return unzipped.read(HEAD_BYTES)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}): copy it again") from None
