"""A schedule in one file: each micro-batch runs to its end before the next begins."""

from simlib.pipeline.order import BACKWARD, FORWARD, Schedule, phases


class Serial(Schedule):
    def operations(self, stage):
        return phases(([FORWARD, BACKWARD], self.microbatches))
