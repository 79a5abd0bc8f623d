"""Expert placement: the policies, their score and its lower bound.

Loads are token counts, or shares of them, as [layer, expert]. A placement names the expert in each slot, as
[layer, slot], device by device. An expert's copies share its load evenly, unless a server is named.
"""

from simlib.experts.bound import lower_bound
from simlib.experts.dispatch import Server
from simlib.experts.policies import POLICIES, place
from simlib.experts.score import contiguous_device_loads, device_loads, duplicates, imbalance, mean_shares
from simlib.spec.slots import Slots, slots_fault

__all__ = [
    "POLICIES",
    "Server",
    "Slots",
    "contiguous_device_loads",
    "device_loads",
    "duplicates",
    "imbalance",
    "lower_bound",
    "mean_shares",
    "place",
    "slots_fault",
]
