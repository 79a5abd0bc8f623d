"""1F1B (PipeDream-Flush, arXiv 2006.09503): stage s holds at most ``stages - s`` micro-batches."""

from simlib.pipeline.schedules.interleaved import Interleaved


class OneFOneB(Interleaved):
    def warm_up(self, stage: int) -> int:
        return self.stages - stage - 1
