"""What every network model provides."""

from abc import ABC, abstractmethod
from math import prod

from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, Dimensions, Group


class Backend(ABC):
    """Times collectives on one cluster. A new one defines ``_time_s`` and joins ``BACKENDS``."""

    def __init__(self, spec: BackendSpec, hardware: Hardware, devices: int) -> None:
        self.spec = spec
        self.hardware = hardware
        self.devices = devices
        self._times_s: dict[tuple[Collective, Group], float] = {}

    def time_s(self, collective: Collective, group: Group) -> float:
        """Return the time of the slowest of the groups. A group of one has nothing to send."""
        if group.size == 1:
            return 0.0
        key = collective, group
        time_s = self._times_s.get(key)
        if time_s is None:
            time_s = self._times_s[key] = self._time_s(collective, group)
        return time_s

    def time_across_s(self, collective: Collective, dimensions: Dimensions) -> float:
        """Time a collective on some dimensions. Inner ones are moved out, to adjoin the outermost of them."""
        reach = max(
            (prod(dimensions.sizes[: at + 1]) for at, used in enumerate(dimensions.involved) if used),
            default=1,
        )
        return self.time_s(collective, Group("dimensions", dimensions.size, reach // dimensions.size))

    @abstractmethod
    def _time_s(self, collective: Collective, group: Group) -> float:
        """Time a collective on two ranks or more. Twice the bytes must never take less time."""
