"""GPipe (arXiv 1811.06965): every forward, then every backward."""

from simlib.pipeline.order import BACKWARD, FORWARD, Schedule, phases
from simlib.spec.arrays import Ints


class GPipe(Schedule):
    holds_every_microbatch = True

    def operations(self, stage: int) -> Ints:
        return phases(([FORWARD], self.microbatches), ([BACKWARD], self.microbatches))
