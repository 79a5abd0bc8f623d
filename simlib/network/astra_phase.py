"""One chunk on one dimension, as ASTRA-sim's analytical programs time it (ed5b670 and 518bd51).

Times are whole nanoseconds. The floating-point steps are in ASTRA-sim's order, so that they round alike.
"""

import warnings
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from simlib.spec.astra import AstraSystem, Dimension
from simlib.spec.errors import InputError
from simlib.spec.fields import GIB
from simlib.spec.operations import CollectiveKind

MAX_QUEUED_MESSAGES = 2**20
IN_TURN = "direct1"
"""``direct`` with one message in flight, for an all-to-all."""


class Axis(NamedTuple):
    """A group on the dimension that its messages take: ``size`` members, ``stride`` places apart."""

    dimension: Dimension
    size: int
    stride: int
    congestion: bool

    def hops(self, distance: int) -> int:
        topology, places = self.dimension[:2]
        if topology != "Ring":
            return 2 if topology == "Switch" else 1
        apart = distance * self.stride % places
        return max(min(apart, places - apart), 1)

    def wire_ns(self, size_bytes: int) -> float:
        return size_bytes / (self.dimension.gib_per_s * GIB / 1e9)

    def message_ns(self, size_bytes: int, distance: int = 1) -> int:
        """With congestion, each hop stores a whole message before it forwards it."""
        hops, latency_ns = self.hops(distance), self.dimension.latency_ns
        if self.congestion:
            return hops * int(latency_ns + self.wire_ns(size_bytes))
        return int(hops * latency_ns + self.wire_ns(size_bytes))


class Phase(NamedTuple):
    kind: CollectiveKind
    algorithm: str
    axis: Axis
    chunk_bytes: int
    system: AstraSystem
    is_named: bool = False
    """The group is named by ``pg_name``. Its direct all-reduce then reduces in both rounds."""

    def time_ns(self) -> int:
        """Return the time of a chunk that has the links to itself."""
        run = {
            "ring": self._ring,
            "direct": self._direct,
            IN_TURN: self._in_turn,
            "halvingDoubling": self._halving_doubling,
        }
        return self.system.endpoint_delay_ns + run.get(self.algorithm, self._tree)()

    def queued_ns(self, chunks: int) -> int:
        """Return the time of chunks that share links. All ranks do alike, so one stands for them all."""
        axis, delay_ns = self.axis, self.system.endpoint_delay_ns
        if self.algorithm != "ring":
            self._approximate("several chunks at once under congestion")
            return chunks * self.time_ns()
        (steps, reductions), hops = self.ring_steps(), axis.hops(1)
        if chunks * steps * hops > MAX_QUEUED_MESSAGES:
            cause = f"backend.congestion would queue over {MAX_QUEUED_MESSAGES:,} messages in {self.kind}"
            raise InputError(f"{cause}: set active-chunks-per-dimension to 1")
        hold_ns = int(axis.wire_ns(self.share_bytes))
        hop_ns, reduce_ns = axis.message_ns(self.share_bytes) // hops, self._reduce_ns(self.share_bytes)
        order, free_ns, end_ns = count(), [0] * hops, 0
        started = min(chunks, self.system.active_chunks)
        waiting = [(delay_ns, next(order), 0) for _ in range(started)]
        while waiting:
            now_ns, _, done = heappop(waiting)
            step, hop = divmod(done, hops)
            taken_ns = max(now_ns, free_ns[hop])
            free_ns[hop], now_ns = taken_ns + hold_ns, taken_ns + hop_ns
            if hop == hops - 1:
                now_ns += delay_ns + reduce_ns * (step < reductions)
            if done + 1 < steps * hops:
                heappush(waiting, (now_ns, next(order), done + 1))
            elif started < chunks:
                started += 1
                heappush(waiting, (now_ns + delay_ns, next(order), 0))
            end_ns = max(end_ns, now_ns)
        return end_ns

    @property
    def share_bytes(self) -> int:
        return self.chunk_bytes if self.kind == "all_gather" else self.chunk_bytes // self.axis.size

    @property
    def _reduces(self) -> bool:
        return self.kind in ("all_reduce", "reduce_scatter")

    def _reduce_ns(self, size_bytes: int) -> int:
        """Two reads and a write."""
        rate = self.system.memory_gb_per_s
        return 3 * int(size_bytes / (rate * 1e9) * 1e9) if rate else 0

    def _step_ns(self, size_bytes: int, distance: int = 1) -> int:
        return self.axis.message_ns(size_bytes, distance) + self.system.endpoint_delay_ns

    def ring_steps(self) -> tuple[int, int]:
        """Return the steps, and how many of them reduce."""
        ranks = self.axis.size
        steps = {"all_reduce": 2 * (ranks - 1), "all_to_all": ranks * (ranks - 1) // 2}
        return steps.get(self.kind, ranks - 1), (ranks - 1) * self._reduces

    def _ring(self) -> int:
        """Each rank sends to the next, in one direction."""
        steps, reductions = self.ring_steps()
        return steps * self._step_ns(self.share_bytes) + reductions * self._reduce_ns(self.share_bytes)

    def _direct(self) -> int:
        """Each rank sends to all the others at once."""
        axis, size_bytes, ranks = self.axis, self.share_bytes, self.axis.size
        topology, farthest = axis.dimension.topology, 1
        queued = ranks - 2 if topology == "Switch" else 0
        if topology == "Ring":
            farthest = max(range(1, ranks), key=axis.hops)
            queued = farthest * (farthest - 1) // 2  # the busiest link carries d messages that go d hops
            if axis.congestion or self.kind == "all_reduce":
                self._approximate("a Ring")
        round_ns = self._step_ns(size_bytes, farthest) + axis.congestion * queued * int(
            axis.wire_ns(size_bytes)
        )
        rounds = 1 + (self.kind == "all_reduce")
        reductions = self._reduces * (rounds if self.is_named else 1)
        return rounds * round_ns + reductions * self._reduce_ns(size_bytes)

    def _in_turn(self) -> int:
        """Each rank sends to one peer after another (ASTRA-sim's AllToAll.cc, with a window of 1)."""
        peers = self.axis.size - 1
        if self.axis.dimension.topology != "Ring":
            return peers * self._step_ns(self.share_bytes)
        self._approximate("a Ring")
        return sum(self._step_ns(self.share_bytes, peer + 1) for peer in range(peers))

    def _halving_doubling(self) -> int:
        ranks, size_bytes, time_ns = self.axis.size, self.chunk_bytes, 0
        rounds = range(ranks.bit_length() - 1)
        if self.axis.congestion and self.axis.dimension.topology == "Ring":
            self._approximate("a Ring under congestion")
        if self._reduces:
            for done in rounds:
                size_bytes >>= 1
                time_ns += self._step_ns(size_bytes, 1 << done) + (done > 0) * self._reduce_ns(size_bytes)
        if self.kind != "reduce_scatter":
            time_ns += sum(self._step_ns(size_bytes << done, ranks >> done + 1) for done in rounds)
        return time_ns

    def _tree(self) -> int:
        """The whole chunk goes up the tree and down again."""
        self._approximate("any network")
        levels = self.axis.size.bit_length()
        return 2 * levels * self._step_ns(self.chunk_bytes) + self._reduce_ns(self.chunk_bytes)

    def _approximate(self, where: str) -> None:
        warnings.warn(
            f"ASTRA-sim's {self.algorithm} has no closed form for {where}: its time is an estimate",
            stacklevel=1,
        )
