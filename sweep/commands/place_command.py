"""``place``: make a placement, or judge the user's map."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simlib.experts import Server, Slots, duplicates, place, slots_fault
from simlib.formats.experts import sglang
from simlib.formats.experts.counts import Hints
from simlib.formats.experts.expert_map import ExpertMap, read_map
from simlib.formats.experts.loads import Window, read_windows
from simlib.spec.arrays import Floats, Ints
from simlib.spec.errors import InputError
from sweep.commands.output import publish
from sweep.commands.run_folder import refuse_to_overwrite, run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys.place_keys import Keys
from sweep.config.layers import load_keys
from sweep.report.placement import Answer, PlacementReport, Recorded


def run(arguments: Arguments) -> None:
    keys = load_keys(Keys, arguments)
    refuse_to_overwrite(keys)  # before the work, which can take minutes
    answer = _judge(keys, keys.map) if keys.map else _place(keys)
    publish(PlacementReport(answer, keys.name), keys, run_folder(keys), f"place {keys.name}", answer.settings)
    if barring := [violation for violation in answer.violations if violation.bars_score]:
        raise InputError(f"{keys.map}, {barring[0]}; mend the map, which no server can use as it is")


def _place(keys: Keys) -> Answer:
    if keys.devices is None:
        raise InputError("devices has no value: set devices=... to the expert-parallel size")
    recorded = _read_recorded(keys)
    slots, constraint = _slots_of(keys, keys.devices, keys.redundant or 0)
    server = _server_of(keys, slots, recorded)
    placement = place(recorded.windows, slots, keys.policy, seed=keys.seed, server=server)
    if count := duplicates(placement, slots.devices):
        warnings.warn(
            f"policy={keys.policy} put an expert twice on a device ({count} in all), which wastes a slot "
            "and on device 0 corrupts vLLM-Ascend 0.23's routing. 0.35 refuses it, "
            "so its file is not written: serve the default policy's map",
            stacklevel=1,
        )
    settings = _settings(keys, recorded, recorded.experts, slots, constraint)
    answer = Answer(settings, slots, recorded, placement, server=server)
    if slots.nodes == 1:
        return answer
    anywhere = Slots(slots.devices, slots.redundant)
    return replace(
        answer, unconstrained=place(recorded.windows, anywhere, keys.policy, seed=keys.seed, server=server)
    )


def _judge(keys: Keys, path: Path) -> Answer:
    """Take the devices and the redundant count from the map, since the server must be given the same."""
    given = read_map(path, keys.devices)
    recorded = _read_recorded(keys) if keys.loads else None
    experts = recorded.experts if recorded else keys.experts or given.least_experts()
    if given.experts not in (None, experts):
        raise InputError(f"{path} is a map of {given.experts} experts, not {experts}: is it this model's?")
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
    slots, constraint = _slots_of(keys, devices, redundant)
    if fault := slots_fault(experts, slots, "eplb"):
        raise InputError(fault)
    violations = given.violations(experts, slots.nodes, slots.groups)
    settings = _settings(keys, recorded, experts, slots, constraint) | {"map": str(path)}
    if any(violation.bars_score for violation in violations):
        return Answer(settings, slots, violations=violations)
    if violations:
        warnings.warn(f"{path}, {violations[0]} (violation 1 of {len(violations)})", stacklevel=1)
    answer = Answer(settings, slots, recorded, np.array(_rows_for(given, recorded)), violations=violations)
    if not recorded:
        return answer
    server = _server_of(keys, slots, recorded, given)
    answer = replace(answer, server=server)
    if slots_fault(experts, slots, keys.policy):
        return answer
    return replace(answer, fresh=place(recorded.windows, slots, keys.policy, seed=keys.seed, server=server))


def _server_of(keys: Keys, slots: Slots, recorded: Recorded, given: ExpertMap | None = None) -> Server | None:
    if keys.server != "sglang":
        return Server(keys.server) if keys.server else None
    if slots.devices % keys.nodes:
        raise InputError(
            f"nodes={keys.nodes} does not divide devices={slots.devices}: give SGLang's --nnodes as nodes"
        )
    trivial = sglang.trivial_row(recorded.experts + slots.redundant, recorded.experts)
    rows = given.rows if given and given.has_dense_rows else [trivial] * recorded.model_layers
    dense = {layer: row for layer, row in enumerate(rows) if layer not in recorded.layers}
    return Server(keys.server, keys.nodes, dense)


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
    keys: Keys, recorded: Recorded | None, experts: int, slots: Slots, constraint: str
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
        "server": keys.server,
        "seed": keys.seed,
    }


def _read_recorded(keys: Keys) -> Recorded:
    """Keep the layers that have load. The others are dense, and only SGLang's file lists them."""
    hints = Hints(experts=keys.experts, axes=keys.axes, megatron=keys.megatron)
    windows = read_windows(keys.loads, hints)
    whole = max(windows, key=lambda window: len(window.loads))
    layers = np.flatnonzero(whole.loads.any(axis=1))
    kept = [_with_load(window, whole, layers) for window in windows]
    if skipped := sorted(set(range(layers[0], len(whole.loads))) - set(layers.tolist())):
        warnings.warn(
            f"{whole.source}: layer {skipped[0]} has no load ({len(skipped)} such past the first MoE layer), "
            "so it counts as dense; if it has experts, the recording is partial and the maps are out of step",
            stacklevel=1,
        )
    shift = 0 if keys.first_layer is None else keys.first_layer - int(layers[0])
    sources = [window.source for window in windows]
    return Recorded(np.stack(kept), sources, (layers + shift).tolist(), len(whole.loads) + shift)


def _with_load(window: Window, whole: Window, layers: Ints) -> Floats:
    """Return a window's rows for the MoE layers. It may leave out dense layers that ``whole`` lists."""
    own, experts = np.flatnonzero(window.loads.any(axis=1)), window.loads.shape[1]
    mend = "give whole recordings of one model"
    if (len(own), experts) != (len(layers), whole.loads.shape[1]):
        raise InputError(
            f"{window.source} has load in {len(own)} layers of {experts} experts, and "
            f"{whole.source} in {len(layers)} of {whole.loads.shape[1]}: {mend}"
        )
    if len(window.loads) == len(whole.loads) and not np.array_equal(own, layers):
        raise InputError(f"{window.source} and {whole.source} have load in different layers: {mend}")
    return window.loads[own]


def _slots_of(keys: Keys, devices: int, redundant: int) -> tuple[Slots, str]:
    """Return the slots and the constraint. Left open, it is hierarchical where EPLB would choose that."""
    is_possible = keys.nodes > 1 and keys.groups % keys.nodes == 0
    constraint = keys.constraint or ("hierarchical" if is_possible else "global")
    if constraint == "global":
        return Slots(devices, redundant), constraint
    return Slots(devices, redundant, keys.nodes, keys.groups), constraint
