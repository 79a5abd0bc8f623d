"""MindSpore's interleaved schedule with less memory: a shorter warm-up, and so no slack for sends."""

from simlib.pipeline.schedules.interleaved import Interleaved


class InterleavedLowMemory(Interleaved):
    def warm_up(self, stage: int) -> int:
        return self.chunks * self.stages - stage - 1
