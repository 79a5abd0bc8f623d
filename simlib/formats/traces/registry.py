"""The formats that ``replay`` reads, told apart by content. A new one is a module and a line here."""

import gzip
import zlib
from pathlib import Path

from simlib.formats.lines import read_blocks
from simlib.formats.traces import (
    aicb,
    astra_text,
    chakra,
    deepspeed_summary,
    deepspeed_verbose,
    kineto,
    simai_text,
)
from simlib.formats.traces.deepspeed import HOW_TO_LOG
from simlib.formats.traces.trace import TraceFormat
from simlib.spec.errors import InputError, nearest_name

FORMATS: dict[str, TraceFormat] = {  # the first that recognises a file reads it
    "chakra": chakra.FORMAT,
    "kineto": kineto.FORMAT,
    "aicb": aicb.FORMAT,
    "deepspeed": deepspeed_verbose.FORMAT,
    "deepspeed_summary": deepspeed_summary.FORMAT,
    "simai": simai_text.FORMAT,
    "astra": astra_text.FORMAT,
}
HEAD_BYTES = 2**16
_AMID_OTHER_OUTPUT = (deepspeed_verbose.FORMAT, deepspeed_summary.FORMAT)
"""These may begin anywhere in a training job's output."""


def format_of(path: Path, key: str | None = None) -> TraceFormat:
    """Return the format that has this key, or else the one that the file's content shows."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: {_file_to_name(path)}")
    head = _head(path)
    if key is not None:
        if key not in FORMATS:
            raise InputError(f"trace_format={key} is unknown: {nearest_name(key, FORMATS)}")
        return FORMATS[key]
    for candidate in FORMATS.values():
        if candidate.recognises(head):
            return candidate
    if b"\0" in head[:8]:
        raise InputError(f"{path} is in no known format, and is not UTF-8 text: save a log as UTF-8")
    for block in map(str.encode, read_blocks(path)):
        for candidate in _AMID_OTHER_OUTPUT:
            if candidate.recognises(block):
                return candidate
    fault = "holds no communication, or is in no known format" if head.strip() else "is empty"
    names = ", ".join(each.name for each in FORMATS.values())
    raise InputError(f"{path} {fault}. To log a run, {HOW_TO_LOG}. replay reads {names}")


def _file_to_name(folder: Path) -> str:
    if first_rank := min(folder.glob("*.0.et*"), default=None):
        return f"name one of its Chakra traces, as in trace={first_rank}"
    return "give trace= one file, such as one rank's log or profile"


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
