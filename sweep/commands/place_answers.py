"""The two things that ``place`` does: make a placement, or judge the user's map."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simlib.experts import Slots, duplicates, place, slots_fault
from simlib.formats.experts.expert_map import ExpertMap, read_map
from simlib.spec.errors import InputError
from sweep.commands.place_inputs import read_recorded, slots_of
from sweep.report.placement import Answer, Recorded

if TYPE_CHECKING:
    from sweep.commands.place_command import Keys


def answer_to(keys: "Keys") -> Answer:
    if keys.map:
        return _judge(keys, keys.map)
    if not keys.loads:
        raise InputError("give loads=FILE to place experts, or map=FILE to check a map")
    if keys.devices is None:
        raise InputError("devices has no value: set devices=... to the expert-parallel size")
    recorded = read_recorded(keys)
    slots, constraint = slots_of(keys, keys.devices, keys.redundant or 0)
    placement = place(recorded.windows, slots, keys.policy, seed=keys.seed)
    if count := duplicates(placement, slots.devices):
        warnings.warn(
            f"policy={keys.policy} put an expert twice on a device ({count} in all), which wastes a slot "
            "and on device 0 corrupts vLLM-Ascend's routing: serve the default policy's map",
            stacklevel=1,
        )
    settings = _settings(keys, recorded, recorded.experts, slots, constraint)
    answer = Answer(settings, slots, recorded, placement)
    if slots.nodes == 1:
        return answer
    anywhere = Slots(slots.devices, slots.redundant)
    return replace(answer, unconstrained=place(recorded.windows, anywhere, keys.policy, seed=keys.seed))


def _judge(keys: "Keys", path: Path) -> Answer:
    """Take the devices and the redundant count from the map, since the server must be given the same."""
    given = read_map(path, keys.devices)
    recorded = read_recorded(keys) if keys.loads else None
    experts = recorded.experts if recorded else keys.experts or given.least_experts()
    devices, per_device = given.shape
    redundant = devices * per_device - experts
    if redundant < 0:
        raise InputError(
            f"{path} has {devices * per_device} slots for {experts} experts: is it this model's?"
        )
    if keys.redundant not in (None, redundant):
        raise InputError(
            f"{path} has {redundant} redundant slots beside {experts} experts, not "
            f"redundant={keys.redundant}: give the server {redundant}"
        )
    slots, constraint = slots_of(keys, devices, redundant)
    if fault := slots_fault(experts, slots, "eplb"):
        raise InputError(fault)
    violations = given.violations(experts, slots.nodes, slots.groups)
    settings = _settings(keys, recorded, experts, slots, constraint) | {"map": str(path)}
    if any(violation.bars_score for violation in violations):
        return Answer(settings, slots, violations=violations)
    if violations:
        warnings.warn(f"{path}, {violations[0]} (violation 1 of {len(violations)})", stacklevel=1)
    answer = Answer(settings, slots, recorded, np.array(_rows_for(given, recorded)), violations=violations)
    if not recorded or slots_fault(experts, slots, keys.policy):
        return answer
    return replace(answer, fresh=place(recorded.windows, slots, keys.policy, seed=keys.seed))


def _rows_for(given: ExpertMap, recorded: Recorded | None) -> list[list[int]]:
    """Return the map's rows for the layers that have load."""
    rows = given.rows
    if not recorded:
        return rows
    wanted = recorded.model_layers if given.has_dense_rows else len(recorded.layers)
    if len(rows) != wanted:
        mend = "give the loads of the map's model"
        if given.has_dense_rows and (first := recorded.layers[0] + len(rows) - wanted) > 0:
            mend = f"if the model begins with {first} dense layers, set first_layer={first}"
        elif given.has_dense_rows:
            mend = "SGLang's file needs a row for each dense layer too"
        raise InputError(f"{given.path} has {len(rows)} layers, and the loads have {wanted}: {mend}")
    return [rows[layer] for layer in recorded.layers] if given.has_dense_rows else rows


def _settings(
    keys: "Keys", recorded: Recorded | None, experts: int, slots: Slots, constraint: str
) -> dict[str, Any]:
    return {
        "loads": recorded.sources if recorded else [],
        "experts": experts,
        "devices": slots.devices,
        "redundant": slots.redundant,
        "nodes": keys.nodes,
        "groups": keys.groups,
        "constraint": constraint,
        "policy": keys.policy,
        "seed": keys.seed,
    }
