"""The placement policies. Each takes windows of load, the slots, a seed and whether to be quick."""

from collections.abc import Callable

import numpy as np

from simlib.experts.dispatch import Server
from simlib.experts.policies import contiguous, default, eplb
from simlib.spec.arrays import Floats, Ints
from simlib.spec.errors import InputError, nearest_name
from simlib.spec.slots import Slots, slots_fault

POLICIES: dict[str, Callable[[Floats, Slots, int, bool], Ints]] = {
    "contiguous": contiguous.assign,
    "default": default.assign,
    "eplb": eplb.assign,
}


def place(
    windows: Floats,
    slots: Slots,
    policy: str = "default",
    *,
    seed: int = 0,
    quick: bool = False,
    server: Server | None = None,
) -> Ints:
    """Return the expert in each slot, as [layer, slot], for loads given as [window, layer, expert].

    ``quick`` gives up the last of the balance for an answer in milliseconds. Only the default policy
    places for a ``server``.
    """
    if policy not in POLICIES:
        raise InputError(f"policy={policy} is unknown: {nearest_name(policy, POLICIES)}")
    windows = np.asarray(windows, np.float64)
    if windows.ndim != 3 or not windows.size:
        raise InputError(f"loads must be [window, layer, expert], but their shape is {windows.shape}")
    if not (sound := np.isfinite(windows) & (windows >= 0)).all():
        window, layer, expert = np.argwhere(~sound)[0]
        raise InputError(
            f"the load in window {window}, layer {layer}, expert {expert} is "
            f"{windows[window, layer, expert]}: loads must be finite and not negative"
        )
    if fault := slots_fault(windows.shape[2], slots, policy):
        raise InputError(fault)
    if server and policy == "default":
        return default.assign_for(server, windows, slots, seed % 2**32, quick)
    return POLICIES[policy](windows, slots, seed % 2**32, quick)
