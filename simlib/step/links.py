"""The sends between pipeline stages. Stage s holds the ranks from ``s * stage_devices`` on."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from simlib.spec.arrays import Floats, Ints
from simlib.spec.operations import Collective, Exchange, Group
from simlib.step.pricer import Pricer


def stage_pairs(one: int, other: int, stage_devices: int) -> Group:
    """Return the pairs that each rank of one stage forms with its twin on another."""
    first = min(one, other) * stage_devices
    return Group("pipeline", 2, abs(one - other) * stage_devices, range(first, first + stage_devices))


@lru_cache(maxsize=1024)
def twins_all_reduce(size_bytes: float, stage: int, stage_devices: int) -> Exchange:
    """Return an all-reduce between each rank of the first stage and its twin on another."""
    return Exchange(Collective("all_reduce", size_bytes), stage_pairs(0, stage, stage_devices))


@lru_cache(maxsize=8192)
def link_times_s(pricer: Pricer, stage_of: tuple[int, ...], stage_devices: int, size_bytes: float) -> Floats:
    """Return the time of each virtual stage's send to the next; 0 where both are on one stage."""
    groups, kinds = _links(stage_of, stage_devices, pricer.hardware.devices_per_supernode)
    send = Collective("send_recv", size_bytes)
    return np.array([0.0, *(pricer.backend.time_s(send, group) for group in groups)])[kinds]


@lru_cache(maxsize=1024)
def _links(stage_of: tuple[int, ...], stage_devices: int, domain_size: int) -> tuple[list[Group], Ints]:
    """Sort the links into kinds that lie alike on the nodes. Kind 0 is no link."""
    groups: list[Group] = []
    kind_of: dict[tuple[int, int], int] = {}
    kinds = np.zeros(len(stage_of), np.int64)
    for sender, (one, other) in enumerate(pairwise(stage_of)):
        if one != other:
            place = min(one, other) * stage_devices % domain_size, abs(one - other)
            if place not in kind_of:
                groups.append(stage_pairs(one, other, stage_devices))
                kind_of[place] = len(groups)
            kinds[sender] = kind_of[place]
    return groups, kinds
