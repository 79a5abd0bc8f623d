"""A backend in one file: every buffer crosses one NIC once."""

from simlib.network import Backend


class FlatBackend(Backend):
    def _time_s(self, collective, group):
        return 1e-6 + collective.size_bytes / (self.hardware.inter_node_gbit_per_device * 1e9 / 8)
