"""Where the ranks of a group lie among packages, nodes and supernodes."""

from collections.abc import Iterable
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from simlib.spec.hardware import Hardware
from simlib.spec.operations import Group


class Span(NamedTuple):
    """How groups lie across the domains of one tier. Each figure is that of the worst group."""

    domains: int
    """The most domains that a group touches."""
    fewest: int
    """The fewest members that a group has in a domain that it touches."""
    most: int


def tier_sizes(hardware: Hardware, devices: int) -> tuple[int, int, int]:
    """Return a cluster as a grid: devices in a node, nodes in a supernode, and supernodes.

    Where the last node or supernode would be part full, the tier shrinks until it divides the cluster.
    """

    def fitted(count: int, most: int) -> int:
        return count if count <= most else gcd(count, most)

    in_node = fitted(devices, hardware.devices_per_node)
    nodes = fitted(devices // in_node, hardware.nodes_per_supernode)
    return in_node, nodes, devices // (in_node * nodes)


def nic_gb_per_s(hardware: Hardware) -> float:
    """Return the rate that one NIC reaches through the fabric."""
    gb_per_s = hardware.inter_node_gbit_per_device / 8 / hardware.oversubscription
    if hardware.intra_node_topology == "pcie":  # the NIC is reached over the same bus
        gb_per_s = min(gb_per_s, hardware.intra_node_gb_per_s)
    return gb_per_s * hardware.links.nic_efficiency


@lru_cache(maxsize=2**14)
def span(group: Group, domain_size: int, devices: int) -> Span:
    """Return how the groups lie when each domain holds ``domain_size`` consecutive ranks.

    Of the groups of three on nodes of eight, ranks 6, 7 and 8 are the worst:

    >>> span(Group("tp", 3), domain_size=8, devices=24)
    Span(domains=2, fewest=1, most=3)
    """
    if group.stride >= domain_size:
        return Span(group.size, 1, 1)
    spans = [_span_from(offset, group, domain_size) for offset in _offsets(group, domain_size, devices)]
    domains, fewest, most = zip(*spans, strict=True)
    return Span(max(domains), min(fewest), max(most))


def _offsets(group: Group, domain_size: int, devices: int) -> Iterable[int]:
    """Return the places in a domain at which a group starts. They repeat, so few groups are read."""
    if group.starts is not None:
        return {start % domain_size for start in group.starts[:domain_size]}
    block = group.size * group.stride  # `stride` groups interleave in each block of ranks
    step = gcd(block, domain_size)
    blocks = max(devices // block, 1)
    if blocks * step >= domain_size:
        return [offset for offset in range(domain_size) if offset % step < group.stride]
    return {(index * block + lane) % domain_size for index in range(blocks) for lane in range(group.stride)}


def _span_from(offset: int, group: Group, domain_size: int) -> Span:
    """Return the span of the one group that starts ``offset`` ranks into a domain."""
    crossings, end = divmod(offset + (group.size - 1) * group.stride, domain_size)
    if not crossings:
        return Span(1, group.size, group.size)
    members = [(domain_size - 1 - offset) // group.stride + 1, end // group.stride + 1]
    if crossings > 1:  # the domains between the two ends differ by one member at most
        each, extra = divmod(group.size - sum(members), crossings - 1)
        members += [each, each + (extra > 0)]
    return Span(crossings + 1, min(members), max(members))
