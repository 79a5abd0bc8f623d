"""SGLang's recorder dumps, and the file that its ``--init-expert-location`` takes.

Both have a row for every hidden layer of the model, dense ones too.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simlib.formats.experts.counts import Counts, Hints, check_size, check_slots, checked, from_array
from simlib.formats.text import whole_number
from simlib.spec.errors import InputError

MAP_KEY = "physical_to_logical_map"
STAT_KEY = "logical_count"
PER_PASS_KEY = "last_physical_to_logical_map"


def stat_counts(dump: dict[Any, Any], path: Path) -> Counts:
    return from_array(dump[STAT_KEY], f"{path}, {STAT_KEY}", Hints(axes="step_layer_expert"))


def per_pass_counts(dump: dict[Any, Any], path: Path) -> Counts:
    """Add up one rank's passes, and then each slot into the expert that it held at the time of the dump."""
    where = f"{path}, {PER_PASS_KEY}"
    experts = checked(dump[PER_PASS_KEY], where).astype(np.int64)
    records = dump.get("records")
    if experts.ndim != 2 or not isinstance(records, list) or not records:
        raise InputError(f"{path} has no records, or no map of [layer, slot]: record again, under traffic")
    check_size(len(experts), experts.max() + 1, where)
    by_slot = np.zeros(experts.shape)
    for index, record in enumerate(records):
        where = f"{path}, records[{index}].global_physical_count"
        value = record.get("global_physical_count") if isinstance(record, dict) else None
        counts = checked(value, where)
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
    rows = tree[MAP_KEY]
    if not _is_filled(rows):
        raise InputError(f"{path}: {MAP_KEY} should hold a list of layers")
    check_size(len(rows), 0, str(path))
    if not all(map(_is_filled, rows)):
        raise InputError(f"{path}: {MAP_KEY} should hold a list of experts for each layer")
    check_slots(sum(getattr(row, "size", len(row)) for row in rows), path)
    return [row.tolist() if isinstance(row, np.ndarray) else row for row in rows]


def _is_filled(value: Any) -> bool:
    return (isinstance(value, list) or getattr(value, "ndim", 0) > 0) and len(value) > 0
