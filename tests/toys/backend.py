"""A backend in one file: a plain ring, at the nominal rate of its slowest link.

A backend also needs a line in ``BACKENDS``, and a preset in conf/backend/ with its ``name``.
"""

from simlib.network import Backend
from simlib.network.topology import span


class FlatBackend(Backend):
    def _time_s(self, collective, group):
        hardware, (kind, size_bytes) = self.hardware, collective
        in_node = span(group, hardware.devices_per_node, self.devices).domains == 1
        gb_per_s = hardware.intra_node_gb_per_s if in_node else hardware.inter_node_gbit_per_device / 8
        passes = 2 if kind == "all_reduce" else 1
        share = 1 if kind == "send_recv" else passes * (group.size - 1) / group.size
        return 1e-6 + share * size_bytes / (gb_per_s * 1e9)
