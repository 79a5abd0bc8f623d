"""What a schedule supplies: the operations of each stage in order, and the seat of each cell."""

from abc import ABC, abstractmethod
from array import array
from dataclasses import dataclass
from pkgutil import resolve_name

import numpy as np

from simlib.spec.arrays import Ints
from simlib.spec.schedules import SCHEDULES

# An operation is ``chunk * KINDS + kind``. Each takes its chunk's next micro-batch. A fused forward is
# followed by its fused backward. Only the timeline adds the last two kinds.
FORWARD, BACKWARD, INPUT_GRAD, WEIGHT_GRAD, FUSED_FORWARD, FUSED_BACKWARD, WAIT, TRANSFER = range(8)
KINDS = 8
LETTERS = "FBIWFB"


@dataclass(frozen=True)
class Schedule(ABC):
    """A schedule on a pipeline of a given size."""

    stages: int
    chunks: int
    microbatches: int

    holds_every_microbatch = False
    """Whether activations grow with the micro-batches without end."""
    splits_backward = False
    """Whether it may put off a weight gradient."""

    @abstractmethod
    def operations(self, stage: int) -> Ints:
        """Return one stage's operations, first to last."""

    def routes(self) -> Ints:
        """Return the seat of each position, for each copy of the model. By default chunks loop round."""
        return np.arange(self.stages * self.chunks)[np.newaxis]

    def sync_window(self) -> float:
        """Return how many of a stage's backward passes are still to run while its gradients become final."""
        return 1.0

    def send_delay(self, stage: int, index: int, kind: int, microbatch: int) -> int:
        """Return by how many operations a blocking send is put off, after a stage's ``index``-th."""
        return 0


def schedule_named(name: str, stages: int, chunks: int, microbatches: int) -> Schedule:
    schedule: Schedule = resolve_name(SCHEDULES[name].reference)(stages, chunks, microbatches)
    return schedule


def phases(*patterns: tuple[list[int], int]) -> Ints:
    """Repeat each pattern of operations so many times, one after another.

    >>> phases(([1], 2), ([2, 3], 2)).tolist()
    [1, 1, 2, 3, 2, 3]
    """
    parts = (array("i", pattern) * repeats for pattern, repeats in patterns)
    return np.frombuffer(b"".join(parts), np.int32)


def alternate(forwards: Ints, backwards: Ints, warm_up: int) -> Ints:
    """Run some forwards, then one forward and one backward in turn, then the other backwards.

    >>> alternate(np.array([1, 2, 3]), np.array([7, 8, 9]), 1).tolist()
    [1, 2, 7, 3, 8, 9]
    """
    count = len(forwards)
    warm_up = min(warm_up, count)
    cool_down = 2 * count - warm_up
    order = np.empty(2 * count, np.int32)
    order[:warm_up] = forwards[:warm_up]
    order[warm_up:cool_down:2] = forwards[warm_up:]
    order[warm_up + 1 : cool_down : 2] = backwards[: count - warm_up]
    order[cool_down:] = backwards[count - warm_up :]
    return order
