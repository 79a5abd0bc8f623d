"""A cluster's switches and cables, and the routes that flows take through them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import NamedTuple

from simlib.network.analytical import DIES_PER_PACKAGE
from simlib.spec.errors import InputError
from simlib.spec.hardware import Hardware

MIN_BITS_PER_S, MAX_BITS_PER_S = 1e6, 1e15
"""The rates at which ns-3's 64-bit clock of picoseconds can time a packet and a run."""

Vertex = tuple[str, int]
"""A device or a switch: its kind, and its number among those."""
Route = tuple[Vertex, ...]


class Scene(NamedTuple):
    """The input of packets.cc. Its sizes are those of the largest flow."""

    text: str
    largest_share: float
    """The bytes of the largest flow, for each byte that the shares were given in."""
    load: float
    """How many cables the flows cross in all, for each packet of the largest flow."""


class Fabric:
    """Collects flows among ``ranks``, and lays the cables that they need.

    A cable has a queue at each end. ``efficiency`` is the share of a link's rate that the collective
    reaches, and ``hop_s`` the latency from one device to another, half of it at each device's port.
    """

    def __init__(self, hardware: Hardware, ranks: Iterable[int], efficiency: float, hop_s: float) -> None:
        self._hardware = hardware
        self._domain = hardware.devices_per_supernode
        self._devices_in = Counter(rank // self._domain for rank in set(ranks))
        self._efficiency = efficiency
        self._hop_s = hop_s
        self._shares: defaultdict[Route, float] = defaultdict(float)

    def send(self, source: int, target: int, share: float) -> None:
        """Add a flow on the shortest route."""
        if source // self._domain != target // self._domain:
            middle = (*self._to_spine(source), ("spine", 0), *reversed(self._to_spine(target)))
        elif self._twin(source) == target:
            middle = ()
        else:
            middle = self._within_domain(source, target)
        self._add(source, middle, target, share)

    def stripe(self, source: int, target: int, share: float, members: Collection[int]) -> None:
        """Add traffic within a domain, over every link that joins ``source`` to one of ``members``.

        A collective lays its rings in several orders, so that a mesh's links and a die's twin all carry some.
        """
        hardware, twin = self._hardware, self._twin(source)
        if hardware.die_to_die_gb_per_s is not None and twin is not None and twin in members:
            other_gb_per_s = hardware.intra_node_gb_per_s if len(members) > DIES_PER_PACKAGE else 0
            by_twin = share / (1 + other_gb_per_s / hardware.die_to_die_gb_per_s)
            self._add(source, (), twin, by_twin)
            share -= by_twin
        targets = [target]
        if hardware.intra_node_topology == "mesh" and self._node(source) == self._node(target):
            targets = [rank for rank in members if rank != source and self._node(rank) == self._node(source)]
        for rank in targets:
            self._add(source, self._within_domain(source, rank), rank, share / len(targets))

    def reduce_in_switch(self, rank: int, share: float) -> None:
        """Add a flow up to the switch, and the sum's way back."""
        self._add(rank, (("switch", rank // self._domain),), rank, share)

    def scene(self) -> Scene:
        """Number the vertices as they first appear, so that alike traffic anywhere gives one text."""
        numbers: dict[Vertex, int] = {}
        cables: dict[frozenset[Vertex], str] = {}
        flows = []
        largest = max(self._shares.values())
        for route, share in self._shares.items():
            path = [numbers.setdefault(vertex, len(numbers)) for vertex in route]
            flows.append(f"{share / largest:.6g} {len(path)} {' '.join(map(str, path))}")
            for one, other in pairwise(route):
                if (ends := frozenset((one, other))) not in cables:
                    delay_ps = round(self._hop_s * 1e12 / 2 * [one[0], other[0]].count("device"))
                    cables[ends] = (
                        f"{numbers[one]} {numbers[other]} {self._bits_per_s(one, other)} {delay_ps}"
                    )
        text = "\n".join([f"{len(numbers)} {len(cables)} {len(flows)}", *cables.values(), *flows, ""])
        load = sum(share * (len(route) - 1) for route, share in self._shares.items()) / largest
        return Scene(text, largest, load)

    def _add(self, source: int, middle: Route, target: int, share: float) -> None:
        if share > 0:
            self._shares[("device", source), *middle, ("device", target)] += share

    def _within_domain(self, source: int, target: int) -> Route:
        topology = self._hardware.intra_node_topology
        if topology == "switch" or self._node(source) != self._node(target):
            return (("switch", source // self._domain),)
        if topology == "mesh":
            return ()
        return tuple(dict.fromkeys([self._bus(source), self._bus(target)]))

    def _to_spine(self, rank: int) -> Route:
        hardware = self._hardware
        bus = (self._bus(rank), ("nic", rank)) if hardware.intra_node_topology == "pcie" else ()
        leaf = (("leaf", rank // self._domain),) if hardware.oversubscription > 1 else ()
        return (*bus, *leaf)

    def _bits_per_s(self, one: Vertex, other: Vertex) -> int:
        hardware, kinds = self._hardware, {one[0], other[0]}
        gbit_per_s = 8 * hardware.intra_node_gb_per_s * self._efficiency
        if kinds & {"nic", "leaf", "spine"}:
            gbit_per_s = hardware.inter_node_gbit_per_device * hardware.links.nic_efficiency
            if kinds == {"leaf", "spine"}:  # the devices that are left out keep their share of the uplink
                leaf = one if one[0] == "leaf" else other
                gbit_per_s *= self._devices_in[leaf[1]] / hardware.oversubscription
        elif kinds == {"device"}:
            if hardware.die_to_die_gb_per_s is not None and self._twin(one[1]) == other[1]:
                gbit_per_s = 8 * hardware.die_to_die_gb_per_s * self._efficiency
            else:
                gbit_per_s /= hardware.devices_per_node - 1
        if not MIN_BITS_PER_S <= gbit_per_s * 1e9 <= MAX_BITS_PER_S:
            raise InputError(
                f"backend=ns3 times links of 1 Mbit/s to 1 Pbit/s, but one here carries {gbit_per_s:.3g} "
                "Gbit/s; check hardware.intra_node_gb_per_s and hardware.inter_node_gbit_per_device"
            )
        return round(gbit_per_s * 1e9)

    def _node(self, rank: int) -> int:
        return rank // self._hardware.devices_per_node

    def _bus(self, rank: int) -> Vertex:
        """Return the PCIe switch of the rank's half of its node."""
        return "bus", 2 * rank // self._hardware.devices_per_node

    def _twin(self, rank: int) -> int | None:
        return None if self._hardware.die_to_die_gb_per_s is None else rank ^ 1
