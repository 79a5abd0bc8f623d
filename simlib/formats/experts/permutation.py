"""A placement without copies, read from any map that shardsweep writes."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simlib.formats.experts import ascend_map, ascend_placement, sglang
from simlib.formats.experts.expert_map import read_map
from simlib.formats.experts.tensors import TORCH_SUFFIXES
from simlib.formats.limits import TABLE_BYTES
from simlib.formats.text import read_json, whole_number
from simlib.spec.errors import InputError
from simlib.spec.result import FORMAT_VERSION

MAP_KEY = "placement"


@dataclass(frozen=True)
class Permutation:
    path: Path
    rows: list[list[int]]
    """``rows[layer][slot]`` is the expert that moves into the slot."""
    has_dense_rows: bool
    """Whether it lists every layer of the model, as SGLang's file does."""

    def check_row(self, row: int, experts: int, groups: int) -> None:
        """Refuse a row that is no new order of a layer's experts, or that would change what the router picks.

        A router with ``groups`` scores each run of ``experts / groups`` slots as one group. Groups may trade
        places, and so may the experts of one group, but no expert may leave its group.
        """
        order, where = self.rows[row], f"{self.path}, layer {row}"
        expert, copies = Counter(order).most_common(1)[0]
        if copies > 1:
            raise InputError(
                f"{where} has {copies} copies of expert {expert}, and a checkpoint holds each expert once: "
                "place again with redundant=0, or search with parallelism.redundant_experts=0"
            )
        if len(order) != experts or max(order) >= experts:
            raise InputError(
                f"{where} has {len(order)} experts, numbered up to {max(order)}, and the checkpoint has "
                f"{experts}: give a map that was made for this model"
            )
        size = experts // groups
        for first in range(0, experts, size):
            if len(held := sorted({expert // size for expert in order[first : first + size]})) > 1:
                raise InputError(
                    f"{where}: slots {first} to {first + size - 1} mix the router's groups {held[0]} and "
                    f"{held[1]}, which would change the model's output (n_group={groups}); give a map that "
                    f"keeps each group in {size} consecutive slots"
                )


def read_permutation(path: Path) -> Permutation:
    """Read the ``expert_map.json`` of a search or an export, or a server's map from ``place``."""
    tree = None if path.suffix.lower() in TORCH_SUFFIXES else read_json(path, TABLE_BYTES)
    keys = tree.keys() if isinstance(tree, dict) else set()
    if MAP_KEY in keys:
        return Permutation(path, _checked(_own_rows(tree, path), path), has_dense_rows=False)
    is_ascend = bool(keys & {ascend_map.MAP_KEY, ascend_placement.TARGET})
    if tree is not None and not is_ascend and sglang.MAP_KEY not in keys:
        raise InputError(f"{path} is no map of experts: give expert_map.json, or a map that place wrote")
    given = read_map(path, None if is_ascend else 1)
    return Permutation(path, _checked(given.rows, path), given.has_dense_rows)


def _own_rows(tree: Any, path: Path) -> list[list[Any]]:
    if whole_number(tree.get("format_version", FORMAT_VERSION), f"{path}: format_version") > FORMAT_VERSION:
        raise InputError(f"{path} was written by a later release: upgrade shardsweep")
    rows = tree[MAP_KEY]
    if not isinstance(rows, list) or not rows or not all(isinstance(row, list) and row for row in rows):
        raise InputError(f"{path}: {MAP_KEY} should hold a list of experts for each MoE layer")
    return rows


def _checked(rows: list[list[Any]], path: Path) -> list[list[int]]:
    return [
        [whole_number(expert, f"{path}, layer {layer}: an expert") for expert in row]
        for layer, row in enumerate(rows)
    ]
