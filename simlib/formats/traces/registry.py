"""The formats that ``replay`` reads, told apart by content.

A new one is a module in this package that defines ``FORMAT``, and a line in ``FORMATS``.
"""

from codecs import BOM_UTF8
from importlib import import_module
from itertools import islice
from pathlib import Path

from simlib.formats.files import read_head
from simlib.formats.lines import BLOCK_CHARACTERS, read_blocks
from simlib.formats.traces.deepspeed import HOW_TO_LOG
from simlib.formats.traces.trace import TraceFormat
from simlib.spec.errors import InputError, nearest_name

FORMATS = {  # each trace_format= and its module; the first that recognises a file reads it
    "chakra": "chakra",
    "kineto": "kineto",
    "aicb": "aicb",
    "deepspeed": "deepspeed_verbose",
    "deepspeed_summary": "deepspeed_summary",
    "nccl": "nccl_debug",
    "simai": "simai_text",
    "astra": "astra_text",
}
HEAD_BYTES = 2**16
SEARCHED_BYTES = 2**28
"""How far into a job's output a log is looked for."""


def format_of(path: Path, key: str | None = None) -> TraceFormat:
    """Return the format that has this key, or else the one that the file's content shows."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: {_file_to_name(path)}")
    head = read_head(path, HEAD_BYTES).removeprefix(BOM_UTF8)
    formats: dict[str, TraceFormat] = {
        name: import_module(f"{__package__}.{module}").FORMAT for name, module in FORMATS.items()
    }
    if key is not None:
        if key not in formats:
            raise InputError(f"trace_format={key} is unknown: {nearest_name(key, formats)}")
        return formats[key]
    for candidate in formats.values():
        if candidate.recognises(head):
            return candidate
    blocks = map(str.encode, read_blocks(path))
    for block in islice(blocks, SEARCHED_BYTES // BLOCK_CHARACTERS):
        for candidate in formats.values():
            if candidate.amid_output and candidate.recognises(block):
                return candidate
    if any(blocks):
        raise InputError(
            f"{path} shows no known format in its first {SEARCHED_BYTES >> 20} MiB: "
            "if a log begins later, name its format with trace_format="
        )
    fault = "holds no communication, or is in no known format" if head.strip() else "is empty"
    names = ", ".join(each.name for each in formats.values())
    raise InputError(f"{path} {fault}. To log a run, {HOW_TO_LOG}. replay reads {names}")


def _file_to_name(folder: Path) -> str:
    if first_rank := min(folder.glob("*.0.et*"), default=None):
        return f"name one of its Chakra traces, as in trace={first_rank}"
    return "give trace= one file, such as one rank's log or profile"
