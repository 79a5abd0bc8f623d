"""A map that the user brings, in either server's form, and everything that is wrong with it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from simlib.formats.experts import ascend_map, sglang
from simlib.formats.experts.counts import check_size, check_slots
from simlib.formats.experts.tensors import TORCH_SUFFIXES, read_torch
from simlib.formats.text import read_json
from simlib.spec.errors import InputError

MAX_BYTES = 2**25
_NAMED_EXPERTS = 16


class Violation(NamedTuple):
    layer: int | None
    device: int | None
    fault: str
    bars_score: bool = False
    """Whether the map is no placement at all."""

    def __str__(self) -> str:
        places = {"layer": self.layer, "device": self.device}
        where = ", ".join(f"{noun} {number}" for noun, number in places.items() if number is not None)
        return f"{where}: {self.fault}" if where else self.fault


@dataclass(frozen=True)
class ExpertMap:
    path: Path
    layers: list[list[list[Any]]]
    """``[layer][device][slot]``, as the file has it: neither the shape nor the ids are checked."""
    has_dense_rows: bool
    """Whether it lists every layer of the model, as SGLang's file does."""
    label_faults: list[Violation]

    @property
    def shape(self) -> tuple[int, int]:
        """The devices of a layer and the slots of a device, as most of the map has them."""
        devices = Counter(map(len, self.layers)).most_common(1)[0][0]
        return devices, Counter(map(len, chain(*self.layers))).most_common(1)[0][0]

    @property
    def rows(self) -> list[list[Any]]:
        return [list(chain(*devices)) for devices in self.layers]

    def least_experts(self) -> int:
        """Return the number of experts that the ids imply."""
        devices, per_device = self.shape
        ids = (expert for expert in chain(*self.rows) if _is_expert(expert, devices * per_device))
        return max(ids, default=0) + 1

    def violations(self, experts: int, nodes: int = 1, groups: int = 1) -> list[Violation]:
        """List every fault. With several nodes, each must hold its share of whole groups."""
        found, shape = list(self.label_faults), self.shape
        for layer, (devices, row) in enumerate(zip(self.layers, self.rows, strict=True)):
            faults = list(_layer_faults(layer, devices, shape, experts))
            is_dense = self.has_dense_rows and row == sglang.trivial_row(len(row), experts)
            if nodes > 1 and not is_dense and not any(fault.bars_score for fault in faults):
                faults += _node_faults(layer, devices, nodes, groups, experts)
            found += faults
        return found


def read_map(path: Path, devices: int | None) -> ExpertMap:
    """Read vLLM-Ascend's map or SGLang's file. Only the second needs ``devices``."""
    is_torch = path.suffix.lower() in TORCH_SUFFIXES
    tree = read_torch(path) if is_torch else read_json(path, MAX_BYTES)
    if not isinstance(tree, dict) or not {ascend_map.MAP_KEY, sglang.MAP_KEY} & set(tree):
        raise InputError(
            f"{path} has neither {ascend_map.MAP_KEY} nor {sglang.MAP_KEY}: "
            "give a map for vLLM-Ascend or SGLang"
        )
    is_sglang = sglang.MAP_KEY in tree
    if is_torch and not is_sglang:
        raise InputError(f"{path} is vLLM-Ascend's map, which the server takes only as JSON: save it so")
    if is_sglang:
        layers = _by_device(sglang.map_rows(tree, path), devices, path)
        extra = [key for key in tree if key != sglang.MAP_KEY]
        faults = [Violation(None, None, f"the key {key!r:.40} stops SGLang at start-up") for key in extra]
    else:
        layers = ascend_map.map_layers(tree, path)
        check_size(len(layers), 0, str(path))
        check_slots(sum(map(len, chain(*layers))), path)
        faults = [Violation(*fault) for fault in ascend_map.wrong_labels(tree)]
    if path.suffix not in ((".json", ".pt") if is_sglang else (".json",)):
        faults.append(Violation(None, None, "the server goes by the file's name: end it in lower-case .json"))
    found = ExpertMap(path, layers, is_sglang, faults)
    if devices not in (None, found.shape[0]):
        raise InputError(f"{path} is a map for {found.shape[0]} devices: leave out devices={devices}")
    return found


def _by_device(rows: list[list[Any]], devices: int | None, path: Path) -> list[list[list[Any]]]:
    if devices is None:
        raise InputError(f"{path} is SGLang's file, which does not state its devices: set devices=...")
    slots = Counter(map(len, rows)).most_common(1)[0][0]
    if slots % devices:
        divisors = [count for count in range(1, slots + 1) if slots % count == 0]
        nearest = [c for c in divisors if c < devices][-1:] + [c for c in divisors if c > devices][:1]
        raise InputError(
            f"devices={devices} does not divide the {slots} slots of {path}: "
            f"use devices={' or '.join(map(str, nearest))}"
        )
    size = slots // devices
    return [[row[start : start + size] for start in range(0, len(row), size)] for row in rows]


def _is_expert(value: Any, experts: int) -> bool:
    return type(value) is int and 0 <= value < experts


def _layer_faults(
    layer: int, devices: list[list[Any]], shape: tuple[int, int], experts: int
) -> Iterator[Violation]:
    if len(devices) != shape[0]:
        yield Violation(layer, None, f"{len(devices)} devices, where other layers have {shape[0]}", True)
    present: set[int] = set()
    for device, held in enumerate(devices):
        if len(held) != shape[1]:
            yield Violation(layer, device, f"{len(held)} slots, where other devices have {shape[1]}", True)
        copies: Counter[int] = Counter()
        for expert in held:
            if _is_expert(expert, experts):
                copies[expert] += 1
            else:
                yield Violation(layer, device, f"{expert!r:.40} is no expert from 0 to {experts - 1}", True)
        present.update(copies)
        harm = "corrupts vLLM-Ascend's routing" if device == 0 else "wastes a slot"
        for expert, count in copies.items():
            if count > 1:
                yield Violation(layer, device, f"expert {expert} is here {count} times, which {harm}")
    if absent := experts - len(present):
        named = islice((expert for expert in range(experts) if expert not in present), _NAMED_EXPERTS)
        more = f" and {absent - _NAMED_EXPERTS} more" if absent > _NAMED_EXPERTS else ""
        yield Violation(layer, None, f"no slot holds expert {', '.join(map(str, named))}{more}", True)


def _node_faults(
    layer: int, devices: list[list[int]], nodes: int, groups: int, experts: int
) -> Iterator[Violation]:
    size = len(devices) // nodes
    for node in range(nodes):
        held = {expert * groups // experts for expert in chain(*devices[node * size : (node + 1) * size])}
        if len(held) != groups // nodes:
            fault = (
                f"node {node}, which starts here, holds experts of {len(held)} groups, not {groups // nodes}"
            )
            yield Violation(layer, node * size, fault)
