"""ASTRA-sim's analytical timing, in process: a collective is cut into chunks that pass through phases.

To agree with ASTRA-sim, it keeps these quirks:

- Without congestion, messages never share a link, so ``direct`` on a Switch of p moves p − 1 times the link's
  rate. With congestion, a Switch stores a whole message before it forwards it.
- A size that the chunks do not divide costs a whole further chunk.
- A send is charged only for the innermost dimension in which its two ends differ.
- A list of algorithms that is shorter than the network skips the outer dimensions.

These cases are estimates, and warn of it: ``doubleBinaryTree``, ``direct`` all-reduce on a Ring, ``direct``
or ``halvingDoubling`` on a congested Ring, and several active chunks of any algorithm but ``ring`` under
congestion.
"""

import warnings
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from heapq import heappop, heappush
from itertools import accumulate, count
from math import ceil, floor
from operator import mul

from simlib.network.astra_phase import Axis, Phase
from simlib.network.astra_setup import network_of, system_of
from simlib.network.backend import Backend
from simlib.spec.errors import InputError
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, CollectiveKind, Dimensions, Group

NAMED_GROUP_DELAY_NS = 10
"""A named group's endpoint delay, whatever system.json says: ASTRA-sim takes it for a local dimension."""


class AstraBackend(Backend):
    """A group that fills whole dimensions runs on each in turn, as under ASTRA-sim's ``involved_dim``.

    Any other group has to be named to ASTRA-sim by ``pg_name``, and runs as one logical dimension.
    """

    def __init__(self, spec: BackendSpec, hardware: Hardware, devices: int) -> None:
        super().__init__(spec, hardware, devices)
        self.network = network_of(spec, hardware, devices)
        self.system = system_of(spec, self.network)

    def time_across_s(self, collective: Collective, dimensions: Dimensions) -> float:
        if dimensions.size == 1 or dimensions.sizes != tuple(each.size for each in self.network):
            return super().time_across_s(collective, dimensions)
        involved = [index for index, is_involved in enumerate(dimensions.involved) if is_involved]
        return self._whole_dimensions_ns(collective, dimensions.size, involved) / 1e9

    def _time_s(self, collective: Collective, group: Group) -> float:
        if collective.kind == "send_recv":
            return max(link.message_ns(ceil(collective.size_bytes)) for link in self._ring_links(group)) / 1e9
        if involved := self._filled_dimensions(group):
            return self._whole_dimensions_ns(collective, group.size, involved) / 1e9
        return self._named_group_ns(collective, group) / 1e9

    def _ring_links(self, group: Group) -> tuple[Axis, Axis]:
        """Return the way from a member to the next, and the way from the last back to the first."""
        return self._link(group.size, group.stride), self._link(group.size, (group.size - 1) * group.stride)

    def _link(self, group_size: int, offset: int) -> Axis:
        """A message is charged only for the innermost dimension in which its two ends differ."""
        for dimension in self.network:
            offset, distance = divmod(offset, dimension.size)
            if distance:
                return Axis(dimension, group_size, distance, self.spec.congestion)
        raise InputError(f"a message goes beyond the {self.devices} devices of the network")

    def _filled_dimensions(self, group: Group) -> Sequence[int]:
        """Return the dimensions that a group fills, or none if it takes only part of one."""
        strides = list(accumulate((dimension.size for dimension in self.network), mul, initial=1))
        reach = group.size * group.stride
        is_aligned = all(start % reach < group.stride for start in group.starts or ())
        if is_aligned and group.stride in strides and reach in strides:
            return range(strides.index(group.stride), strides.index(reach))
        return ()

    def _chunks(self, collective: Collective, group_size: int) -> tuple[int, int]:
        """Return the number of chunks and the bytes in each."""
        splits = self.system.splits
        is_gather = collective.kind == "all_gather"  # which ASTRA-sim sizes by one rank's input
        size_bytes = ceil(collective.size_bytes / (group_size if is_gather else 1))
        # ASTRA-sim pads a chunk to a byte for each device. An all-gather it does not pad, and hangs on.
        size_bytes = max(size_bytes, splits * (1 if is_gather else self.devices))
        chunk_bytes = size_bytes // splits
        return -(-size_bytes // chunk_bytes), chunk_bytes  # a remainder costs a whole chunk

    def _share_links(self, chunks: int) -> bool:
        return self.spec.congestion and min(self.system.active_chunks, chunks) > 1

    def _whole_dimensions_ns(self, collective: Collective, group_size: int, involved: Sequence[int]) -> int:
        chunks, chunk_bytes = self._chunks(collective, group_size)
        phases = list(self._phases(collective.kind, chunk_bytes, involved))
        if self._share_links(chunks):
            return phases[0][1].queued_ns(chunks)
        return _pipelined_ns(
            [(index, phase.time_ns()) for index, phase in phases], chunks, self.system.active_chunks
        )

    def _named_group_ns(self, collective: Collective, group: Group) -> int:
        """Time a group as ``CommunicatorGroup::get_collective_plan`` (518bd51) plans it.

        Where system.json lists several algorithms, the group runs one flat ring in place of them all. So it
        uses one link of a mesh, and a ring that leaves its node pays only for the node's links.
        """
        kind, (chunks, chunk_bytes) = collective.kind, self._chunks(collective, group.size)
        names, (onward, back) = self._algorithms(kind, [0]), self._ring_links(group)
        name = "ring" if len(names) > 1 else self._algorithm(names[0], kind, onward)
        system = replace(self.system, endpoint_delay_ns=NAMED_GROUP_DELAY_NS)
        phase = Phase(kind, name, onward, chunk_bytes, system, is_named=True)
        if (group.size - 1) * onward.stride >= onward.dimension.size:
            warnings.warn(
                "a group crosses dimensions of the network without filling them, and ASTRA-sim charges it "
                "for the inner links only: for a prediction, use backend=analytical or backend=ns3",
                stacklevel=1,
            )
        if self._share_links(chunks):
            return phase.queued_ns(chunks)
        turns = -(-chunks // system.active_chunks)
        if name != "ring":
            return turns * phase.time_ns()
        # A rank waits only for the one before it, so the longest chain of messages meets `back` once a lap.
        laps = turns * phase.ring_steps()[0] / group.size
        longer_ns = back.message_ns(phase.share_bytes) - onward.message_ns(phase.share_bytes)
        return turns * phase.time_ns() + longer_ns * (ceil(laps) if longer_ns > 0 else floor(laps))

    def _phases(
        self, kind: CollectiveKind, chunk_bytes: int, involved: Sequence[int]
    ) -> Iterable[tuple[int, Phase]]:
        names = self._algorithms(kind, involved)
        order = [index for index in involved if index < len(names)]
        steps = [(index, kind) for index in (order[::-1] if kind == "all_gather" else order)]
        if kind == "all_reduce" and self.system.hierarchical:
            steps[:-1] = [(index, "reduce_scatter") for index in order[:-1]]
            steps += [(index, "all_gather") for index in reversed(order[:-1])]
        for index, step in steps:
            axis = Axis(self.network[index], self.network[index].size, 1, self.spec.congestion)
            yield (
                index,
                Phase(step, self._algorithm(names[index], step, axis), axis, chunk_bytes, self.system),
            )
            if step == "reduce_scatter":
                chunk_bytes //= axis.size
            elif step == "all_gather":
                chunk_bytes *= axis.size

    def _algorithms(self, kind: CollectiveKind, involved: Sequence[int]) -> tuple[str, ...]:
        names: tuple[str, ...] = getattr(self.system, kind)
        key = f"backend.system: {kind.replace('_', '-')}-implementation"
        fault = f"{key} names {len(names)} algorithms for a network of {len(self.network)} dimensions"
        if len(names) > len(self.network) or len(names) <= min(involved):
            raise InputError(f"{fault}: give it one for each")
        if len(self.network) > 1 and any(name.startswith("one") for name in names):
            raise InputError(
                f"{key} joins all dimensions into one, which is not modelled: name an algorithm for each"
            )
        if len(names) <= max(involved):
            warnings.warn(f"{fault}: as in ASTRA-sim, the other dimensions cost nothing", stacklevel=1)
        return tuple(name[3].lower() + name[4:] if name.startswith("one") else name for name in names)

    def _algorithm(self, name: str, kind: CollectiveKind, axis: Axis) -> str:
        halves = name == "halvingDoubling"
        if (halves and kind == "all_to_all") or (name == "doubleBinaryTree" and kind != "all_reduce"):
            raise InputError(f"backend.system: {name} cannot run the phase {kind}; use ring or direct there")
        if halves and axis.size.bit_count() != 1:
            if axis.size < axis.dimension.size:
                return "ring"  # a stand-in, since system.json cannot suit every part of a dimension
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
