"""A Hugging Face checkpoint in safetensors files, and its copy with tensors renamed or their rows reordered.

A shard is an 8-byte length, a JSON header of that length, and the tensors' bytes. Those are copied and never
decoded, so every dtype works and little is held in memory.
"""

import json
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from safetensors import SafetensorError, safe_open

from simlib.formats.files import check_file
from simlib.formats.limits import TRACE_BYTES
from simlib.formats.text import read_json
from simlib.spec.errors import InputError

SINGLE_FILE, INDEX_FILE, CONFIG_FILE = "model.safetensors", "model.safetensors.index.json", "config.json"
WEIGHT_SUFFIXES = {".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".distcp", ".gguf", ".h5", ".msgpack"}
_METADATA, _LENGTH_BYTES, _CHUNK_BYTES = "__metadata__", 8, 2**24


class Tensor(NamedTuple):
    shard: str
    dtype: str
    shape: tuple[int, ...]
    size_bytes: int


class Edits(NamedTuple):
    names: Mapping[str, str]
    """The new name of each tensor that gets one."""
    rows: Mapping[str, Sequence[int]]
    """For each tensor whose rows move, the old row that each new row holds."""


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: dict[str, Any]
    index: dict[str, Any] | None
    shards: list[str]
    tensors: dict[str, Tensor]
    other_files: list[str]
    """The config, the tokenizer and whatever else holds no weights."""
    other_weights: list[str]
    """Weights that transformers would not load, and optimizer state. A copy must leave these out."""

    @property
    def size_bytes(self) -> int:
        return sum((self.folder / name).stat().st_size for name in self.shards + self.other_files)


def read_checkpoint(folder: Path) -> Checkpoint:
    """Read the config and the shards' headers. As in transformers, a single file wins over an index."""
    is_single = (folder / SINGLE_FILE).exists()
    if not is_single and not (folder / INDEX_FILE).exists():
        raise InputError(
            f"{folder} is no folder with {SINGLE_FILE} or {INDEX_FILE}: give one that save_pretrained wrote"
        )
    config = read_json(folder / CONFIG_FILE)
    if not isinstance(config, dict):
        raise InputError(f"{folder / CONFIG_FILE} should hold the model's keys and values")
    index = None if is_single else _read_index(folder / INDEX_FILE)
    shards = sorted(set(index["weight_map"].values())) if index else [SINGLE_FILE]
    tensors: dict[str, Tensor] = {}
    for shard in shards:
        for name, tensor in _tensors_in(folder / shard).items():
            if tensors.setdefault(name, tensor) is not tensor:
                raise InputError(f"{folder}: {name} is in {tensors[name].shard} and {shard}; save it again")
    for name, shard in index["weight_map"].items() if index else ():
        if name not in tensors or tensors[name].shard != shard:
            raise InputError(f"{folder / shard} lacks {name}, which the index lists there: copy it again")
    rest = [name for name in _files_in(folder) if name not in shards and not (index and name == INDEX_FILE)]
    weights = [name for name in rest if Path(name.removesuffix(".index.json")).suffix in WEIGHT_SUFFIXES]
    return Checkpoint(folder, config, index, shards, tensors, sorted(set(rest) - set(weights)), weights)


def write_checkpoint(source: Checkpoint, edits: Edits, folder: Path, on_shard: Callable[[str], None]) -> None:
    """Write the edited checkpoint into an empty folder. Each tensor stays in its shard, whatever its name."""
    for name in source.other_files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source.folder / name, folder / name)
    if source.index:
        shard_of = {edits.names.get(name, name): shard for name, shard in source.index["weight_map"].items()}
        index = source.index | {"weight_map": dict(sorted(shard_of.items()))}
        (folder / INDEX_FILE).write_text(json.dumps(index, indent=2) + "\n", encoding="utf-8")
    for shard in source.shards:
        on_shard(shard)
        with (source.folder / shard).open("rb") as old, (folder / shard).open("xb") as new:
            _write_shard(old, edits, new)
            new.flush()
            os.fsync(new.fileno())


def _read_index(path: Path) -> dict[str, Any]:
    index = read_json(path, TRACE_BYTES)
    shard_of = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(shard_of, dict) or not shard_of:
        raise InputError(f"{path} has no weight_map: copy it again")
    for shard in shard_of.values():
        if not isinstance(shard, str) or not shard.isprintable() or Path(shard).name != shard:
            raise InputError(f"{path} names the shard {shard!r:.80}: each must be a file beside the index")
    return dict(index)


def _files_in(folder: Path) -> list[str]:
    """List the files at any depth, but for those in hidden folders such as .git."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(str(path) for path in paths if not any(part.startswith(".") for part in path.parent.parts))


def _tensors_in(path: Path) -> dict[str, Tensor]:
    """The library checks the header against the file, but does not tell where a tensor's bytes are."""
    check_file(path)
    try:
        with safe_open(path, framework="numpy"), path.open("rb") as file:
            header = _read_header(file)
    except SafetensorError as error:
        raise InputError(f"{path} is no whole safetensors file ({error!s:.100}): copy it again") from None
    return {
        name: Tensor(path.name, header[name]["dtype"], tuple(header[name]["shape"]), end - start)
        for start, end, name in _spans(header)
    }


def _read_header(file: BinaryIO) -> dict[str, Any]:
    return dict(json.loads(file.read(int.from_bytes(file.read(_LENGTH_BYTES), "little"))))


def _spans(header: dict[str, Any]) -> list[tuple[int, int, str]]:
    """Return where each tensor starts and ends after the header, in the file's order."""
    offsets = {name: entry["data_offsets"] for name, entry in header.items() if name != _METADATA}
    return sorted((start, end, name) for name, (start, end) in offsets.items())


def _write_shard(old: BinaryIO, edits: Edits, new: BinaryIO) -> None:
    header = _read_header(old)
    data_start = old.tell()
    renamed = {edits.names.get(name, name): entry for name, entry in header.items()}
    text = json.dumps(renamed, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)  # loaders map the tensors in place, so they must stay aligned
    new.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    for start, end, name in _spans(header):
        order = edits.rows.get(name, [0])
        row_bytes = (end - start) // len(order)
        for row in order:
            old.seek(data_start + start + row * row_bytes)
            _copy(old, new, row_bytes)


def _copy(old: BinaryIO, new: BinaryIO, size_bytes: int) -> None:
    while size_bytes:
        if not (chunk := old.read(min(size_bytes, _CHUNK_BYTES))):
            raise InputError(f"{old.name} shrank while it was read: run again once nothing writes to it")
        size_bytes -= new.write(chunk)
