"""Collectives by formula: latency, plus the bytes on the slowest tier that a group crosses."""

from math import inf, sqrt

from simlib.network.backend import Backend
from simlib.network.topology import Span, nic_gb_per_s, span
from simlib.spec.operations import Collective, CollectiveKind, Group

DIES_PER_PACKAGE = 2


class AnalyticalBackend(Backend):
    """The alpha-beta model (Thakur et al., 2005), with the byte counts of nccl-tests' bus bandwidth.

    Links and NICs work at once, so the slower sets the wire time. A device's links and NIC are its
    own: groups that share a node do not slow each other, and none borrows another's NICs.
    """

    def _time_s(self, collective: Collective, group: Group) -> float:
        kind, size_bytes = collective
        links = self.hardware.links
        if self._nodes(group).domains > 1:
            launch_us, hop_us = links.network_launch_us, links.network_hop_us
            pipeline_us = links.network_pipeline_us
        else:
            launch_us, hop_us, pipeline_us = links.launch_us, links.hop_us, links.pipeline_us
        if kind == "send_recv":
            return (launch_us + hop_us) * 1e-6 + size_bytes * self._send_s_per_byte(group)
        wire_s = size_bytes * self._s_per_byte(kind, group)
        steps: float = group.size - 1
        if kind not in ("all_gather", "reduce_scatter"):  # those two go round a ring at any size
            steps /= 1 + steps / links.tree_steps
        latency_us = launch_us + hop_us * steps * (2 if kind == "all_reduce" else 1)
        # A pipeline with the best chunk size loses the geometric mean of its latency and wire time.
        return latency_us * 1e-6 + wire_s + sqrt(wire_s * pipeline_us * 1e-6)

    def _s_per_byte(self, kind: CollectiveKind, group: Group) -> float:
        links = self.hardware.links
        if kind == "all_to_all":
            return self._all_to_all_s_per_byte(group)
        if kind != "all_reduce":
            return self._ring_s_per_byte(group, links.gather_efficiency)
        ring = 2 * self._ring_s_per_byte(group, links.all_reduce_efficiency)
        return min(ring, self._in_switch_s_per_byte(group))

    def _ring_s_per_byte(self, group: Group, efficiency: float) -> float:
        """One pass sends (n - 1) / n of the buffer, on parallel rings that each leave by another NIC."""
        supernodes = self._supernodes(group)
        link_rate = (
            self._link_bytes_per_s(group) * efficiency / self.hardware.links.channel_penalty(group.size)
        )
        nic_rate = supernodes.fewest * self._nic_bytes_per_s(group)
        return (group.size - 1) / group.size / min(link_rate, nic_rate)

    def _in_switch_s_per_byte(self, group: Group) -> float:
        """Each rank sends its buffer to the switch once, then its reduced share (NVLink SHARP).

        Nodes join in a tree, where an inner node sends the buffer both up and down.
        """
        hardware, supernodes = self.hardware, self._supernodes(group)
        if not hardware.in_switch_reduction or hardware.intra_node_topology != "switch":
            return inf
        link_rate = self._link_bytes_per_s(group) * hardware.links.in_switch_efficiency
        nic_rate = supernodes.fewest * self._nic_bytes_per_s(group)
        return max((1 + 1 / supernodes.fewest) / link_rate, min(supernodes.domains - 1, 2) / nic_rate)

    def _all_to_all_s_per_byte(self, group: Group) -> float:
        """Each rank sends 1 / n of its buffer straight to each peer, by a link or by its own NIC."""
        supernodes = self._supernodes(group)
        link_shares: float = supernodes.most - 1
        if self.hardware.intra_node_topology == "pcie":  # two halves of the node share one bridge
            link_shares = max(link_shares, (supernodes.most / 2) ** 2)
        link_rate = self._link_bytes_per_s(group) * self.hardware.links.all_to_all_efficiency
        link_time = link_shares * self.hardware.links.channel_penalty(group.size) / link_rate
        return max(link_time, (group.size - supernodes.fewest) / self._nic_bytes_per_s(group)) / group.size

    def _send_s_per_byte(self, group: Group) -> float:
        """A message has one receiver, so it takes one link of a mesh, or one NIC.

        Of a ring of neighbouring ranks only one leaves each node, and so has a shared NIC to itself.
        """
        link_rate = self._link_bytes_per_s(group, one_peer=True) * self.hardware.links.send_efficiency
        is_alone = group.stride == 1 and group.size > 2
        return 1 / min(
            link_rate, self._nic_bytes_per_s(group) * (self.hardware.devices_per_nic if is_alone else 1)
        )

    def _link_bytes_per_s(self, group: Group, one_peer: bool = False) -> float:
        """Return a device's nominal rate to the members that it reaches without a NIC; inf if none."""
        hardware, supernodes = self.hardware, self._supernodes(group)
        if supernodes.most == 1:
            return inf
        gb_per_s = hardware.intra_node_gb_per_s
        if hardware.intra_node_topology == "mesh" and hardware.devices_per_node > 1:
            peers = 1 if one_peer else max(self._nodes(group).fewest - 1, 1)
            gb_per_s *= peers / (hardware.devices_per_node - 1)
        if hardware.die_to_die_gb_per_s is not None:
            packages = span(group, DIES_PER_PACKAGE, self.devices)
            if packages.domains == 1:
                gb_per_s = hardware.die_to_die_gb_per_s
            elif packages.fewest > 1 and not one_peer:
                gb_per_s += hardware.die_to_die_gb_per_s
        return gb_per_s * 1e9

    def _nic_bytes_per_s(self, group: Group) -> float:
        """Return the rate that one NIC reaches through the fabric; inf if the group needs none."""
        return inf if self._supernodes(group).domains == 1 else nic_gb_per_s(self.hardware) * 1e9

    def _nodes(self, group: Group) -> Span:
        return span(group, self.hardware.devices_per_node, self.devices)

    def _supernodes(self, group: Group) -> Span:
        """Return the span over the domains that only NICs join: nodes, where there is no supernode."""
        return span(group, self.hardware.devices_per_supernode, self.devices)
