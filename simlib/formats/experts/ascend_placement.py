"""The file that vLLM-Ascend 0.35 takes as ``expert_placement_path``. It lists only the MoE layers."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from simlib.formats.experts import sglang
from simlib.formats.experts.counts import MAX_EXPERTS
from simlib.formats.text import whole_number
from simlib.spec.errors import InputError

VERSION = 1
TARGET, DRAFT = "target", "draft"
"""The keys of the served model, and of the one that drafts for speculative decoding."""
_EXPERTS, _REDUNDANT = "num_logical_experts", "num_redundant_experts"


class Entry(NamedTuple):
    rows: list[list[Any]]
    devices: int
    experts: int


def map_text(rows: Sequence[Sequence[int]], devices: int, experts: int) -> str:
    """Return the file for experts given as ``[layer][slot]``. Any further key would stop the server."""
    lines = ",\n".join(f"  {json.dumps(row)}" for row in rows)
    return (
        f'{{"version": {VERSION}, "ep_size": {devices}, "{TARGET}": {{"{_EXPERTS}": {experts}, '
        f'"{_REDUNDANT}": {len(rows[0]) - experts}, "{sglang.MAP_KEY}": [\n{lines}\n]}}}}\n'
    )


def read_entry(tree: dict[Any, Any], role: str, path: Path) -> Entry:
    """Return one model's rows, with the counts that the file states."""
    if (version := whole_number(tree.get("version"), f"{path}: version")) != VERSION:
        raise InputError(f"{path} has version {version}: give version {VERSION}, as vLLM-Ascend 0.35 reads")
    entry = tree[role]
    if not isinstance(entry, dict) or sglang.MAP_KEY not in entry:
        raise InputError(f"{path}: {role} should hold {_EXPERTS}, {_REDUNDANT} and {sglang.MAP_KEY}")
    devices = whole_number(tree.get("ep_size"), f"{path}: ep_size", 1)
    experts = whole_number(entry.get(_EXPERTS), f"{path}: {role}.{_EXPERTS}", 1, MAX_EXPERTS)
    slots = experts + whole_number(entry.get(_REDUNDANT), f"{path}: {role}.{_REDUNDANT}")
    rows = sglang.map_rows(entry, path)
    if slots not in map(len, rows):
        raise InputError(
            f"{path}: {role} has rows of {len(rows[0])} slots: "
            f"make {_EXPERTS} and {_REDUNDANT} add up to that, not to {slots}"
        )
    if slots % devices:
        raise InputError(f"{path}: ep_size is {devices}: give one that divides the {slots} slots of {role}")
    return Entry(rows, devices, experts)


def wrong_keys(tree: dict[Any, Any]) -> Iterator[str]:
    """Yield each key that stops the server, in a file whose entries can be read."""
    holders = [(tree, {"version", "ep_size", TARGET, DRAFT})]
    holders += [
        (tree[role], {_EXPERTS, _REDUNDANT, sglang.MAP_KEY}) for role in tree.keys() & {TARGET, DRAFT}
    ]
    for holder, known in holders:
        for key, value in holder.items():
            if key not in known:
                yield f"the key {key!r:.40} stops vLLM-Ascend at start-up"
            elif isinstance(value, float):
                yield f"{key} is {value}, which stops vLLM-Ascend at start-up: write {value:.0f}"
