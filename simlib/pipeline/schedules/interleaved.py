"""Megatron's interleaved 1F1B (arXiv 2104.04473): several chunks a stage divide the bubble."""

from functools import cached_property

import numpy as np

from simlib.pipeline.order import BACKWARD, FORWARD, KINDS, Schedule, alternate
from simlib.spec.arrays import Ints


class Order(Schedule):
    """Micro-batches go round the chunks in groups of ``stages``.

    Megatron refuses a remainder. Here it joins the first group, as in SAPP-PPB.
    """

    @property
    def first_group(self) -> int:
        return min(self.microbatches, self.stages + self.microbatches % self.stages)

    def warm_up(self, stage: int) -> int:
        return 2 * (self.stages - stage - 1) + (self.chunks - 1) * self.first_group

    def operations(self, stage: int) -> Ints:
        return alternate(*self._passes, self.warm_up(stage))

    @cached_property
    def _passes(self) -> tuple[Ints, Ints]:
        chunks = np.arange(self.chunks, dtype=np.int32)
        later_groups = (self.microbatches - self.first_group) // self.stages
        visits = np.concatenate(
            [chunks.repeat(self.first_group), np.tile(chunks.repeat(self.stages), later_groups)]
        )
        return visits * KINDS + FORWARD, (self.chunks - 1 - visits) * KINDS + BACKWARD
