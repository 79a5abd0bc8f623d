"""A map that the user brings, in any of the servers' forms, and everything that is wrong with it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from simlib.formats.experts import ascend_map, ascend_placement, sglang
from simlib.formats.experts.counts import check_size, check_slots
from simlib.formats.experts.tensors import TORCH_SUFFIXES, read_torch
from simlib.formats.limits import TABLE_BYTES
from simlib.formats.text import read_json
from simlib.spec.errors import InputError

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
    experts: int | None = None
    """The model's count, which only vLLM-Ascend 0.35's file states."""

    @property
    def shape(self) -> tuple[int, int]:
        """The devices of a layer and the slots of a device, as most of the map has them."""
        devices = Counter(map(len, self.layers)).most_common(1)[0][0]
        return devices, Counter(map(len, chain(*self.layers))).most_common(1)[0][0]

    @property
    def rows(self) -> list[list[Any]]:
        return [list(chain(*devices)) for devices in self.layers]

    def least_experts(self) -> int:
        """Return the number of experts that the file states, or else that the ids imply."""
        if self.experts:
            return self.experts
        devices, per_device = self.shape
        ids = (expert for expert in chain(*self.rows) if _is_expert(expert, devices * per_device))
        return max(ids, default=0) + 1

    def violations(self, experts: int, nodes: int = 1, groups: int = 1) -> list[Violation]:
        """List every fault. With several nodes, each must hold its share of whole groups."""
        found, shape = list(self.label_faults), self.shape
        for layer, (devices, row) in enumerate(zip(self.layers, self.rows, strict=True)):
            faults = list(_layer_faults(layer, devices, shape, experts, bool(self.experts)))
            is_dense = self.has_dense_rows and row == sglang.trivial_row(len(row), experts)
            if nodes > 1 and not is_dense and not any(fault.bars_score for fault in faults):
                faults += _node_faults(layer, devices, nodes, groups, experts)
            found += faults
        return found


def read_map(path: Path, devices: int | None) -> ExpertMap:
    """Read either of vLLM-Ascend's files, or SGLang's. Only the last needs ``devices``."""
    is_torch = path.suffix.lower() in TORCH_SUFFIXES
    tree = read_torch(path) if is_torch else read_json(path, TABLE_BYTES)
    if not isinstance(tree, dict) or not {ascend_map.MAP_KEY, ascend_placement.TARGET, sglang.MAP_KEY} & set(
        tree
    ):
        raise InputError(
            f"{path} has neither {ascend_map.MAP_KEY}, {ascend_placement.TARGET} nor {sglang.MAP_KEY}: "
            "give a map for vLLM-Ascend or SGLang"
        )
    is_sglang = sglang.MAP_KEY in tree
    if is_torch and not is_sglang:
        raise InputError(f"{path} is vLLM-Ascend's map, which the server takes only as JSON: save it so")
    if is_sglang:
        layers = _by_device(sglang.map_rows(tree, path), devices, path)
        extra = [key for key in tree if key != sglang.MAP_KEY]
        faults = [Violation(None, None, f"the key {key!r:.40} stops SGLang at start-up") for key in extra]
        found = ExpertMap(path, layers, True, faults)
    elif ascend_map.MAP_KEY not in tree:
        found = _read_placement(tree, path)
    else:
        layers = ascend_map.map_layers(tree, path)
        check_size(len(layers), 0, str(path))
        check_slots(sum(map(len, chain(*layers))), path)
        found = ExpertMap(path, layers, False, [Violation(*fault) for fault in ascend_map.wrong_labels(tree)])
    if path.suffix not in ((".json", ".pt") if is_sglang else (".json",)):
        fault = "the server goes by the file's name: end it in lower-case .json"
        found.label_faults.append(Violation(None, None, fault))
    if devices not in (None, found.shape[0]):
        raise InputError(f"{path} is a map for {found.shape[0]} devices: leave out devices={devices}")
    return found


def _read_placement(tree: dict[Any, Any], path: Path) -> ExpertMap:
    """Return the target model's map. A draft model's is checked too, since the server does that."""

    def model(role: str) -> ExpertMap:
        rows, devices, experts = ascend_placement.read_entry(tree, role, path)
        return ExpertMap(path, _by_device(rows, devices, path), False, [], experts)

    target, faults = model(ascend_placement.TARGET), []
    if ascend_placement.DRAFT in tree:
        draft = model(ascend_placement.DRAFT)
        faults = [f"draft, {violation}" for violation in draft.violations(draft.least_experts())]
    faults += ascend_placement.wrong_keys(tree)
    return replace(target, label_faults=[Violation(None, None, fault) for fault in faults])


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
    layer: int, devices: list[list[Any]], shape: tuple[int, int], experts: int, refuses_duplicates: bool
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
        harm = "stops vLLM-Ascend at start-up" if refuses_duplicates else harm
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
