"""SGLang's recorder dumps, and the file that its ``--init-expert-location`` takes.

Both have a row for every hidden layer of the model, dense ones too.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simlib.formats.experts.counts import Counts, check_size, checked, from_array
from simlib.formats.experts.tensors import as_array
from simlib.formats.text import whole_number
from simlib.spec.errors import InputError

MAP_KEY = "physical_to_logical_map"
_LAST_MAP_KEY = "last_physical_to_logical_map"


def counts_of(dump: dict[Any, Any], path: Path) -> Counts | None:
    """Return the loads of a dump in any of the recorder's modes, or None if this is no dump."""
    if "logical_count" in dump:
        where = f"{path}, logical_count"
        return from_array(as_array(dump["logical_count"], where), where, "step_layer_expert")
    return _per_pass(dump, path) if _LAST_MAP_KEY in dump else None


def _per_pass(dump: dict[Any, Any], path: Path) -> Counts:
    """Add up one rank's passes, and then each slot into the expert that it held at the time of the dump."""
    where = f"{path}, {_LAST_MAP_KEY}"
    experts = checked(as_array(dump[_LAST_MAP_KEY], where), where).astype(np.int64)
    records = dump.get("records")
    if experts.ndim != 2 or not isinstance(records, list) or not records:
        raise InputError(f"{path} has no records, or no map of [layer, slot]: record again, under traffic")
    check_size(len(experts), experts.max() + 1, where)
    by_slot = np.zeros(experts.shape)
    for index, record in enumerate(records):
        where = f"{path}, records[{index}].global_physical_count"
        value = record.get("global_physical_count") if isinstance(record, dict) else None
        counts = checked(as_array(value, where), where)
        if counts.shape != experts.shape:
            raise InputError(f"{where} has the shape {list(counts.shape)}: it should be the map's")
        by_slot += counts
    loads = np.zeros((len(experts), experts.max() + 1))
    np.add.at(loads, (np.arange(len(experts))[:, None], experts), by_slot)
    return Counts(loads, rank=whole_number(records[0].get("rank", 0), f"{path}, records[0].rank"))


def trivial_row(slots: int, experts: int) -> list[int]:
    """Return the layout that SGLang starts from, which fills the rows of dense layers."""
    return [slot % experts for slot in range(slots)]


def map_text(rows: Mapping[int, Sequence[int]], layers: int, experts: int) -> str:
    """Return the file for the MoE layers' rows, by layer number. Any further key would stop the server."""
    trivial = trivial_row(len(next(iter(rows.values()))), experts)
    lines = ",\n".join(f"  {json.dumps(rows.get(layer, trivial))}" for layer in range(layers))
    return f'{{"{MAP_KEY}": [\n{lines}\n]}}\n'


def map_rows(tree: dict[Any, Any], path: Path) -> list[list[Any]]:
    rows = as_array(tree[MAP_KEY], str(path))
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    if not isinstance(rows, list) or not rows or not all(isinstance(row, list) and row for row in rows):
        raise InputError(f"{path}: {MAP_KEY} should hold a list of experts for each layer")
    return rows
