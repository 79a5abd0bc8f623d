"""Megatron's interleaved 1F1B (arXiv 2104.04473): several chunks a stage divide the bubble."""

from functools import cached_property

import numpy as np

from simlib.pipeline.order import BACKWARD, FORWARD, KINDS, Schedule, alternate
from simlib.spec.arrays import Ints


class Interleaved(Schedule):
    """Micro-batches go round the chunks in groups of ``stages``.

    Megatron refuses a remainder. Here it joins the first group, as in SAPP-PPB.
    """

    @property
    def first_group(self) -> int:
        """The number of micro-batches in the first group, which takes the remainder."""
        return min(self.microbatches, self.stages + self.microbatches % self.stages)

    def warm_up(self, stage: int) -> int:
        """Return how many forward passes a stage runs before it alternates forward and backward."""
        return 2 * (self.stages - stage - 1) + (self.chunks - 1) * self.first_group

    def operations(self, stage: int) -> Ints:
        return alternate(*self._passes, self.warm_up(stage))

    def sync_window(self) -> float:
        """A chunk's gradients are final while each earlier chunk still has a round to run."""
        return (1 + (self.chunks - 1) * min(self.microbatches, self.stages)) / self.chunks

    def send_delay(self, stage: int, index: int, kind: int, microbatch: int) -> int:
        """SAPP-PPB's rule: sends wait one operation in the steady state, and longer round a long group."""
        if self.chunks == 1:
            return 0
        stages, extra = self.stages, self.microbatches % self.stages
        if extra and microbatch < self.first_group:
            if stage == stages - 1 and kind == FORWARD:
                return extra + max(0, microbatch - stages + 1)
            if stage == 0 and kind == BACKWARD:
                return extra if self.microbatches < 2 * stages else extra + stages
        passes = self.chunks * self.microbatches
        warm_up = min(self.warm_up(stage), passes)
        return int(warm_up <= index < 2 * passes - warm_up - 1)

    @cached_property
    def _passes(self) -> tuple[Ints, Ints]:
        """The forward passes in order and the backward passes in order, which every stage shares."""
        chunks = np.arange(self.chunks, dtype=np.int32)
        later_groups = (self.microbatches - self.first_group) // self.stages
        visits = np.concatenate(
            [chunks.repeat(self.first_group), np.tile(chunks.repeat(self.stages), later_groups)]
        )
        return visits * KINDS + FORWARD, (self.chunks - 1 - visits) * KINDS + BACKWARD
