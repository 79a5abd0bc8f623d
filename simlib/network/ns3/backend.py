"""Times a collective from a few small runs of one of its steps."""

from typing import NamedTuple

import numpy as np

from simlib.network.analytical import AnalyticalBackend
from simlib.network.backend import Backend
from simlib.network.ns3.fabric import Scene
from simlib.network.ns3.program import PACKET_BYTES, cached_ps
from simlib.network.ns3.sample import sample_groups
from simlib.network.ns3.traffic import algorithms
from simlib.network.topology import span
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, CollectiveKind, Group

PACKET_HOPS_PER_RUN = 8192
"""The work that the largest run of a scene aims at."""
MIN_PACKETS, MAX_PACKETS = 8, 64
"""The bounds on that run's largest flow."""


class Curve(NamedTuple):
    """A step's time beyond the latency of its cables, by the bytes of its largest flow."""

    sizes_bytes: list[int]
    times_s: list[float]

    @classmethod
    def simulate(cls, scene: Scene, hop_s: float, timeout_s: float) -> "Curve":
        half = min(max(int(PACKET_HOPS_PER_RUN / scene.load), MIN_PACKETS), MAX_PACKETS) // 2
        sizes_bytes = [packets * PACKET_BYTES for packets in (1, half, 2 * half)]
        times_ps = cached_ps(scene.text, sizes_bytes, timeout_s)
        times_s = [0.0, *(time_ps * 1e-12 - hop_s for time_ps in times_ps)]
        return cls([0, *sizes_bytes], np.maximum.accumulate(times_s).tolist())

    def time_s(self, size_bytes: float) -> float:
        """Interpolate between the runs. Past the last, the queues are full, and time is linear in bytes."""
        sizes, times = self
        if size_bytes <= sizes[-1]:
            return float(np.interp(size_bytes, sizes, times))
        return times[-1] + (size_bytes - sizes[-1]) * (times[-1] - times[-2]) / (sizes[-1] - sizes[-2])


class Ns3Backend(Backend):
    """Sends the steps of all the groups of one kind at once, as packets through the cluster's queues.

    The launch and the steps' latency are the fitted ones of the formulas, which level off as trees take over.
    """

    def __init__(self, spec: BackendSpec, hardware: Hardware, devices: int) -> None:
        super().__init__(spec, hardware, devices)
        self._formulas = AnalyticalBackend(spec, hardware, devices)
        self._curves: dict[tuple[CollectiveKind, Group], list[tuple[int, float, Curve]]] = {}

    def hop_s(self, group: Group) -> float:
        """Return the latency from one member to another."""
        links = self.hardware.links
        spans_nodes = span(group, self.hardware.devices_per_node, self.devices).domains > 1
        return (links.network_hop_us if spans_nodes else links.hop_us) * 1e-6

    def _time_s(self, collective: Collective, group: Group) -> float:
        kind, size_bytes = collective
        key = kind, group._replace(name="")
        if key not in self._curves:
            groups, hop_s = sample_groups(group, self.hardware, self.devices), self.hop_s(group)
            self._curves[key] = [
                (steps, share, Curve.simulate(scene, hop_s, self.spec.timeout_s))
                for scene, steps, share in algorithms(kind, groups, group.size, self.hardware, hop_s)
            ]
        wire_s = min(steps * curve.time_s(share * size_bytes) for steps, share, curve in self._curves[key])
        return self._formulas.time_s(Collective(kind, 0), group) + wire_s
