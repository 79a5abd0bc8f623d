"""From ``place``'s keys to the loads and the slots."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from simlib.formats.experts.loads import Window, read_windows
from simlib.spec.arrays import Floats, Ints
from simlib.spec.errors import InputError
from simlib.spec.slots import Slots
from sweep.config.grammar import read_paths
from sweep.report.placement import Recorded

if TYPE_CHECKING:
    from sweep.commands.place_command import Keys


def load_paths(keys: "Keys") -> list[Path]:
    return read_paths("loads", keys.loads)


def read_recorded(keys: "Keys") -> Recorded:
    """Keep the layers that have load. The others are dense, and only SGLang's file lists them."""
    windows = read_windows(load_paths(keys), experts=keys.experts, axes=keys.axes, megatron=keys.megatron)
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


def slots_of(keys: "Keys", devices: int, redundant: int) -> tuple[Slots, str]:
    """Return the slots and the constraint. Left open, it is hierarchical where EPLB would choose that."""
    is_possible = keys.nodes > 1 and keys.groups % keys.nodes == 0
    constraint = keys.constraint or ("hierarchical" if is_possible else "global")
    if constraint == "global":
        return Slots(devices, redundant), constraint
    return Slots(devices, redundant, keys.nodes, keys.groups), constraint
