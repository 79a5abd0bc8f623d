"""ASTRA-sim's analytical timing, in process: a collective is cut into chunks that pass through phases."""

import warnings
from collections import deque
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count
from math import ceil

from simlib.network.astra_phase import Axis, Phase
from simlib.network.astra_setup import network_of, system_of
from simlib.network.backend import Backend
from simlib.network.topology import span
from simlib.spec.errors import InputError
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, CollectiveKind, Dimensions, Group

Axes = dict[int, Axis]
"""A group's part of each dimension that it spans, by the dimension's index."""


class AstraBackend(Backend):
    """A group runs on the dimensions that it spans, as under ASTRA-sim's ``involved_dim``."""

    def __init__(self, spec: BackendSpec, hardware: Hardware, devices: int) -> None:
        super().__init__(spec, hardware, devices)
        self.network = network_of(spec, hardware, devices)
        self.system = system_of(spec, self.network)

    def time_across_s(self, collective: Collective, dimensions: Dimensions) -> float:
        if dimensions.size == 1 or dimensions.sizes != tuple(each.size for each in self.network):
            return super().time_across_s(collective, dimensions)
        axes = {
            index: Axis(dimension, dimension.size, 1, self.spec.congestion)
            for index, dimension in enumerate(self.network)
            if dimensions.involved[index]
        }
        return self._collective_ns(collective, dimensions.size, axes) / 1e9

    def _time_s(self, collective: Collective, group: Group) -> float:
        if collective.kind != "send_recv":
            return self._collective_ns(collective, group.size, self._axes(group)) / 1e9
        offsets = group.stride, (group.size - 1) * group.stride
        return max(self._send_ns(ceil(collective.size_bytes), offset) for offset in offsets) / 1e9

    def _send_ns(self, size_bytes: int, offset: int) -> int:
        """A message is charged only for the innermost dimension in which its two ends differ."""
        for dimension in self.network:
            offset, distance = divmod(offset, dimension.size)
            if distance:
                return Axis(dimension, dimension.size, 1, self.spec.congestion).message_ns(
                    size_bytes, distance
                )
        raise InputError(f"a message goes beyond the {self.devices} devices of the network")

    def _axes(self, group: Group) -> Axes:
        """A group that lies unevenly on a dimension counts as the next larger even one."""
        axes, members, below = {}, group.size, 1
        for index, dimension in enumerate(self.network):
            is_last = index == len(self.network) - 1
            domains = 1 if is_last else span(group, below * dimension.size, self.devices).domains
            if members > domains:
                stride = max(group.stride // below, 1)
                axes[index] = Axis(dimension, ceil(members / domains), stride, self.spec.congestion)
            members, below = domains, below * dimension.size
        return axes

    def _collective_ns(self, collective: Collective, group_size: int, axes: Axes) -> int:
        kind, splits = collective.kind, self.system.splits
        is_gather = kind == "all_gather"  # which ASTRA-sim sizes by one rank's input
        size_bytes = ceil(collective.size_bytes / (group_size if is_gather else 1))
        # ASTRA-sim pads a chunk to a byte for each device. An all-gather it does not pad, and hangs on.
        size_bytes = max(size_bytes, splits * (1 if is_gather else self.devices))
        chunk_bytes = size_bytes // splits
        chunks = -(-size_bytes // chunk_bytes)  # a remainder costs a whole chunk
        phases = list(self._phases(kind, chunk_bytes, axes))
        if self.spec.congestion and min(self.system.active_chunks, chunks) > 1:
            return phases[0][1].queued_ns(chunks)
        return _pipelined_ns(
            [(index, phase.time_ns()) for index, phase in phases], chunks, self.system.active_chunks
        )

    def _phases(self, kind: CollectiveKind, chunk_bytes: int, axes: Axes) -> Iterable[tuple[int, Phase]]:
        names = self._algorithms(kind, axes)
        order = [index for index in axes if index < len(names)]
        steps = [(index, kind) for index in (order[::-1] if kind == "all_gather" else order)]
        if kind == "all_reduce" and self.system.hierarchical:
            steps[:-1] = [(index, "reduce_scatter") for index in order[:-1]]
            steps += [(index, "all_gather") for index in reversed(order[:-1])]
        for index, step in steps:
            axis = axes[index]
            yield (
                index,
                Phase(step, self._algorithm(names[index], step, axis), axis, chunk_bytes, self.system),
            )
            if step == "reduce_scatter":
                chunk_bytes //= axis.size
            elif step == "all_gather":
                chunk_bytes *= axis.size

    def _algorithms(self, kind: CollectiveKind, axes: Axes) -> tuple[str, ...]:
        names: tuple[str, ...] = getattr(self.system, kind)
        key = f"backend.system: {kind.replace('_', '-')}-implementation"
        fault = f"{key} names {len(names)} algorithms for a network of {len(self.network)} dimensions"
        if len(names) > len(self.network) or len(names) <= min(axes):
            raise InputError(f"{fault}: give it one for each")
        if len(self.network) > 1 and any(name.startswith("one") for name in names):
            raise InputError(
                f"{key} joins all dimensions into one, which is not modelled: name an algorithm for each"
            )
        if len(names) <= max(axes):
            warnings.warn(f"{fault}: as in ASTRA-sim, the other dimensions cost nothing", stacklevel=1)
        return tuple(name[3].lower() + name[4:] if name.startswith("one") else name for name in names)

    def _algorithm(self, name: str, kind: CollectiveKind, axis: Axis) -> str:
        halves = name == "halvingDoubling"
        if (halves and kind == "all_to_all") or (name == "doubleBinaryTree" and kind != "all_reduce"):
            raise InputError(f"backend.system: {name} cannot run the phase {kind}; use ring or direct there")
        if halves and axis.size.bit_count() != 1:
            if axis.size < axis.dimension.size:
                return "ring"  # ASTRA-sim's own choice for part of a dimension
            raise InputError(
                f"backend.system: {name} never ends on {axis.size} ranks, which is no power of two; use ring"
            )
        return name


def _pipelined_ns(phases: list[tuple[int, int]], chunks: int, servers: int) -> int:
    """Pass chunks through (dimension, time) phases. A dimension is a FIFO queue with some servers."""
    if len(phases) == 1:
        return -(-chunks // servers) * phases[0][1]
    queues: dict[int, deque[int]] = {dimension: deque() for dimension, _ in phases}
    busy, order = dict.fromkeys(queues, 0), count()
    running: list[tuple[int, int, int]] = []

    def serve(dimension: int, now_ns: int) -> None:
        while queues[dimension] and busy[dimension] < servers:
            busy[dimension] += 1
            phase = queues[dimension].popleft()
            heappush(running, (now_ns + phases[phase][1], next(order), phase))

    queues[phases[0][0]].extend([0] * chunks)
    serve(phases[0][0], now_ns := 0)
    while running:
        now_ns, _, phase = heappop(running)
        busy[phases[phase][0]] -= 1
        serve(phases[phase][0], now_ns)
        if phase + 1 < len(phases):
            queues[phases[phase + 1][0]].append(phase + 1)
            serve(phases[phase + 1][0], now_ns)
    return now_ns
