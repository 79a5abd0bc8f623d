"""A router's choices, logged token by token as JSON Lines: ``{"layer": 0, "topk_ids": [3, 7]}``."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from simlib.formats.experts.counts import MAX_EXPERTS, MAX_LAYERS, Counts, from_rows
from simlib.formats.experts.loads_table import LAYER_COLUMNS
from simlib.formats.files import read_head
from simlib.formats.limits import PROFILE_BYTES
from simlib.formats.lines import read_lines
from simlib.formats.text import parse_json, whole_number
from simlib.spec.errors import InputError

KEY = "topk_ids"
HEAD_BYTES = 2**16
UNUSED = -1
"""The id of a choice that a token did not make, as where it is padding."""


def recognises(path: Path) -> bool:
    return f'"{KEY}"'.encode() in read_head(path, HEAD_BYTES)


def read_counts(path: Path) -> Counts:
    """Count how often each expert was chosen. A line holds one token's choices, or a list of tokens'."""
    rows: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for number, text in read_lines(path, PROFILE_BYTES):
        record, where = parse_json(path, text, number), f"{path}, line {number}"
        if isinstance(record, dict) and KEY not in record and record.get("type", "route") != "route":
            continue  # such as a first line that describes the run
        if not isinstance(record, dict) or not isinstance(record.get(KEY), list):
            raise InputError(f'{where} has no list of {KEY}: give {{"layer": 0, "{KEY}": [3, 7]}}')
        layer = next((record[key] for key in LAYER_COLUMNS if key in record), None)
        row = rows[whole_number(layer, f"{where}: layer", most=MAX_LAYERS - 1)]
        chosen = (each for token in record[KEY] for each in (token if isinstance(token, list) else [token]))
        where = f"{where}: an id in {KEY}"
        row.update(whole_number(each, where, most=MAX_EXPERTS - 1) for each in chosen if each != UNUSED)
    return replace(from_rows(rows, path), is_sparse=True)
