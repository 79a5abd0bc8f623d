"""The part of a cluster that is simulated. The rest repeats it."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from simlib.network.analytical import DIES_PER_PACKAGE
from simlib.network.topology import Span, span
from simlib.spec.errors import InputError
from simlib.spec.hardware import Hardware
from simlib.spec.operations import Group

MAX_MEMBERS_PER_DOMAIN = 16
MAX_MESH_DEVICES = 64
NEIGHBOUR_DEVICES = 128
"""Groups that lie like one already chosen join it until this many devices are simulated."""


class Part(NamedTuple):
    """A group's members in one domain: a node, or a supernode where there are any."""

    ranks: tuple[int, ...]
    """Those that are simulated."""
    members: int


def sample_groups(group: Group, hardware: Hardware, devices: int) -> list[list[Part]]:
    """Return a group for each way in which they lie, and the neighbours that share links with them."""
    most = MAX_MEMBERS_PER_DOMAIN
    if hardware.intra_node_topology == "mesh":  # each member of a node adds a link, so none can be left out
        if hardware.devices_per_node > MAX_MESH_DEVICES:
            raise InputError(
                f"backend=ns3 builds meshes of up to {MAX_MESH_DEVICES} devices, but "
                f"hardware.devices_per_node is {hardware.devices_per_node}; use backend=analytical"
            )
        most = max(most, hardware.devices_per_node)
    domain = hardware.devices_per_supernode
    by_offset: dict[int, int] = {}
    for start in group_starts(group, devices):
        by_offset.setdefault(start % domain, start)
    by_shape: dict[tuple[Span, ...], int] = {}
    for start in by_offset.values():
        alone = group._replace(starts=range(start, start + 1))
        tiers = DIES_PER_PACKAGE, hardware.devices_per_node, domain
        by_shape.setdefault(tuple(span(alone, tier, devices) for tier in tiers), start)

    chosen: dict[int, list[Part]] = {}
    simulated = 0
    for start in dict.fromkeys([*by_shape.values(), *by_offset.values()]):
        if len(chosen) >= len(by_shape) and simulated >= NEIGHBOUR_DEVICES:
            break
        ranks = range(start, start + group.size * group.stride, group.stride)
        chosen[start] = _shorten(split_by_domain(ranks, domain), most)
        simulated += sum(len(part.ranks) for part in chosen[start])
    return [chosen[start] for start in sorted(chosen)]


def split_by_domain(ranks: Iterable[int], domain: int) -> list[Part]:
    runs = (tuple(run) for _, run in groupby(ranks, lambda rank: rank // domain))
    return [Part(run, len(run)) for run in runs]


def group_starts(group: Group, devices: int) -> Iterable[int]:
    """Return the first rank of each group."""
    if group.starts is not None:
        return group.starts
    block = group.size * group.stride
    return (index * block + lane for index in range(max(devices // block, 1)) for lane in range(group.stride))


def _shorten(parts: list[Part], most_members: int) -> list[Part]:
    """Keep four domains: the two ends, and the emptiest and the fullest between them."""
    if len(parts) > 4:
        between = parts[1:-1]
        emptiest = min(between, key=lambda part: part.members)
        fullest = max((part for part in between if part is not emptiest), key=lambda part: part.members)
        parts = [parts[0], *sorted([emptiest, fullest]), parts[-1]]
    return [Part(part.ranks[:most_members], part.members) for part in parts]
