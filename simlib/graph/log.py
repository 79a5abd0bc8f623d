"""A communication log: one rank's calls in order. Steps that repeat are counted, and stored once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

CallKind = Literal[
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "all_to_all",
    "broadcast",
    "reduce",
    "gather",
    "scatter",
    "send",
    "recv",
    "barrier",
]


class LoggedGroup(NamedTuple):
    """The ranks that made a call: ``size`` of them, ``stride`` apart."""

    name: str = "world"
    size: int | None = None
    """None is all the ranks that the stride reaches."""
    stride: int = 1
    grows: bool = True
    """It grows with the cluster, as a data-parallel group does and a tensor-parallel one does not."""
    keeps_stride: bool = False
    """Its members stay as close on a larger cluster, as an expert group's do and a pipeline's do not."""

    def logged_size(self, world_size: int) -> int:
        return self.size or max(world_size // self.stride, 1)


class LoggedCall(NamedTuple):
    op: str
    """The file's own name."""
    size_bytes: int
    """The file's own size."""
    kind: CallKind | None
    """None for an unknown operation."""
    group: LoggedGroup = LoggedGroup()
    is_shard: bool = False
    """The file's size is one member's piece of the buffer."""

    def whole_bytes(self, world_size: int) -> int:
        """Return the size as ``Collective`` and nccl-tests have it, which no device count changes."""
        return self.size_bytes * (self.group.logged_size(world_size) if self.is_shard else 1)


class Entry(NamedTuple):
    """A call that is made ``times`` times in a row, each after ``gap_s`` of computation."""

    call: LoggedCall
    times: int = 1
    gap_s: float = 0.0


class Stretch(NamedTuple):
    """Calls that the log holds ``repeats`` times, with their mean gaps."""

    entries: tuple[Entry, ...]
    repeats: int = 1
    steps: int = 1
    """The training steps in one repeat: 0 for start-up, and more than 1 where their order was not kept."""
    tail_s: float = 0.0
    """The computation after the last call."""
    is_rest: bool = False
    """It follows the last boundary and is shorter than the usual step, as where a job was stopped."""


class Timing(NamedTuple):
    """What the log says that all the calls of one operation and size took."""

    total_s: float
    typical_s: float
    """The median, or a summary table's trimmed mean. Calibrate on this."""
    slowest_s: float | None = None
    straggler_s: float | None = None
    """The part of ``total_s`` that was a wait for other ranks."""
    startup_s: float = 0.0
    """The part of ``total_s`` before the first step."""


@dataclass(frozen=True, kw_only=True)
class CommLog:
    stretches: tuple[Stretch, ...]
    """Start-up first, and then each distinct step in the order of its first appearance."""
    timings: Mapping[LoggedCall, Timing] = field(default_factory=dict)
    """Empty for a workload, which has no measured times."""
    world_size: int | None = None
    """None if the log neither states nor implies it."""
    has_steps: bool = True
    """False if the boundaries are unknown, so that everything is counted as one step."""
    rest_logged_s: float = 0.0
    """The logged time of the calls in the stretch that ``is_rest``."""
    notes: tuple[str, ...] = ()
    """What was inferred or assumed, a sentence each."""

    @property
    def steps(self) -> int:
        return sum(stretch.repeats * stretch.steps for stretch in self.stretches)

    def counts(self) -> Counter[LoggedCall]:
        """Return how often each call is made in the whole log."""
        counts: Counter[LoggedCall] = Counter()
        for stretch in self.stretches:
            for call, times, _ in stretch.entries:
                counts[call] += times * stretch.repeats
        return counts
