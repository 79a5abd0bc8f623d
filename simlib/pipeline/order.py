"""What a schedule supplies: each stage's operations in order, and where each virtual stage runs."""

from abc import ABC, abstractmethod
from array import array
from dataclasses import dataclass
from pkgutil import resolve_name

import numpy as np

from simlib.spec.arrays import Ints
from simlib.spec.schedules import SCHEDULES

# An operation is ``chunk * KINDS + kind``. Each takes its chunk's next micro-batch. BACKWARD is the whole
# backward pass, and INPUT_GRAD and WEIGHT_GRAD are its halves. DualPipe overlaps two passes: it writes a
# FUSED_FORWARD and then its FUSED_BACKWARD. No schedule writes WAIT or TRANSFER, which only programs hold.
FORWARD, BACKWARD, INPUT_GRAD, WEIGHT_GRAD, FUSED_FORWARD, FUSED_BACKWARD, WAIT, TRANSFER = range(8)
KINDS = 8
LETTERS = "FBIWFB"
"""The letter that plots and messages show for each kind of pass."""


@dataclass(frozen=True)
class Schedule(ABC):
    """A schedule on a pipeline of a given size.

    To add one, write ``operations`` in a subclass and name it in ``simlib.spec.schedules``. Its step time,
    bubbles and memory all follow from that order.
    """

    stages: int
    chunks: int
    microbatches: int

    holds_every_microbatch = False
    """Whether the activations that it holds grow with the number of micro-batches, as under GPipe."""
    splits_backward = False
    """Whether it runs weight gradients apart from input gradients, as the zero-bubble schedules do."""

    @abstractmethod
    def operations(self, stage: int) -> Ints:
        """Return one stage's operations, first to last, each as ``chunk * KINDS + kind``.

        >>> order = schedule_named("1f1b", stages=2, chunks=1, microbatches=3).operations(stage=0)
        >>> "".join(LETTERS[operation % KINDS] for operation in order)
        'FFBFBB'
        """

    def routes(self) -> Ints:
        """Return [copy of the model, virtual stage]: the stage chunk that runs each virtual stage.

        By default there is one copy, which passes through chunk 0 of every stage, then chunk 1, and so on.
        ZB-V instead returns through the stages in reverse:

        >>> schedule_named("zb_v", stages=2, chunks=2, microbatches=4).routes().tolist()
        [[0, 1, 3, 2]]
        """
        return np.arange(self.stages * self.chunks)[np.newaxis]

    def sync_window(self) -> float:
        """Return how much backward work the gradient sync can overlap with.

        The unit is one micro-batch's backward pass through all of a stage's chunks. By default gradients
        become final only during the last micro-batch, which gives 1.
        """
        return 1.0

    def send_delay(self, stage: int, index: int, kind: int, microbatch: int) -> int:
        """Return by how many operations a stage puts off a blocking send.

        The send carries the result of the stage's ``index``-th operation, which has this ``kind`` and
        ``microbatch``. By default it follows at once.
        """
        return 0


def schedule_named(name: str, stages: int, chunks: int, microbatches: int) -> Schedule:
    """Return the schedule that ``simlib.spec.schedules`` registers under this name, at this size."""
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
