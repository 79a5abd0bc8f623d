"""What each device sends to which other, in one step of a collective."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from simlib.network.ns3.fabric import Fabric, Scene
from simlib.network.ns3.sample import Part
from simlib.spec.hardware import Hardware
from simlib.spec.operations import CollectiveKind


class Algorithm(NamedTuple):
    """A collective as ``steps`` alike steps, each of which ends before the next begins."""

    scene: Scene
    steps: int
    largest_flow_share: float
    """The share of the collective's bytes in the scene's largest flow."""


def algorithms(
    kind: CollectiveKind, groups: list[list[Part]], size: int, hardware: Hardware, hop_s: float
) -> list[Algorithm]:
    """Return the ways in which groups of ``size`` ranks can run a collective, all at once."""
    links = hardware.links
    channel_penalty = links.channel_penalty(size)

    def lay(
        step: Callable[[Fabric, list[Part], int], None], efficiency: float, steps: int = 1, share: float = 1
    ) -> Algorithm:
        ranks = (rank for parts in groups for part in parts for rank in part.ranks)
        fabric = Fabric(hardware, ranks, efficiency, hop_s)
        for parts in groups:
            step(fabric, parts, size)
        scene = fabric.scene()
        return Algorithm(scene, steps, share * scene.largest_share)

    if kind == "send_recv":
        return [lay(_to_next, links.send_efficiency)]
    if kind == "all_to_all":
        return [lay(_to_all, links.all_to_all_efficiency / channel_penalty, share=1 / size)]
    if kind != "all_reduce":
        return [lay(_ring_step, links.gather_efficiency / channel_penalty, size - 1, 1 / size)]
    ways = [lay(_ring_step, links.all_reduce_efficiency / channel_penalty, 2 * (size - 1), 1 / size)]
    if hardware.in_switch_reduction and hardware.intra_node_topology == "switch":
        ways.append(lay(_in_switch, links.in_switch_efficiency))
    return ways


def _to_next(fabric: Fabric, parts: list[Part], size: int) -> None:
    ranks = [rank for part in parts for rank in part.ranks]
    for source, target in pairwise([*ranks, ranks[0]]):
        fabric.send(source, target, 1)


def _ring_step(fabric: Fabric, parts: list[Part], size: int) -> None:
    """Each member passes on one chunk, split over rings that each leave by another NIC, as NCCL's do."""
    rings = min(len(part.ranks) for part in parts)
    nics = min(part.members for part in parts)
    for part, following in pairwise([*parts, parts[0]]):
        for place, (source, target) in enumerate(pairwise([*part.ranks, part.ranks[0]])):
            leaving = 1 / nics if len(parts) > 1 and place < rings else 0
            if leaving:
                fabric.send(source, following.ranks[(place + 1) % len(following.ranks)], leaving)
            if source != target:
                fabric.stripe(source, target, 1 - leaving, part.ranks)


def _to_all(fabric: Fabric, parts: list[Part], size: int) -> None:
    """Each member sends a chunk to every other, starting with the next one.

    Where members were left out, the flows to the rest grow, so that the busiest link carries its real load.
    """
    members = [(rank, part) for part in parts for rank in part.ranks]
    emptiest = min(parts, key=lambda part: part.members)
    far_weight = (size - emptiest.members) / max(len(members) - len(emptiest.ranks), 1)
    for place, (source, home) in enumerate(members):
        for target, away in members[place + 1 :] + members[:place]:
            if away is home:
                fabric.stripe(source, target, (home.members - 1) / (len(home.ranks) - 1), home.ranks)
            else:
                fabric.send(source, target, far_weight)


def _in_switch(fabric: Fabric, parts: list[Part], size: int) -> None:
    """Each member sends its buffer and then its reduced share to the switch (NVLink SHARP).

    The shares cross the NICs meanwhile, once between two domains, and up and down a tree among more.
    """
    rails = min(len(part.ranks) for part in parts)
    crossing = min(len(parts) - 1, 2) / min(part.members for part in parts)
    for part, following in pairwise([*parts, parts[0]]):
        if part.members > 1:
            for rank in part.ranks:
                fabric.reduce_in_switch(rank, 1 + 1 / part.members)
        if crossing:
            for source, target in zip(part.ranks[:rails], following.ranks, strict=False):
                fabric.send(source, target, crossing)
