"""MindSpore's interleaved schedule with less memory: a shorter warm-up, and so no slack for sends."""

from simlib.pipeline.schedules import interleaved


class Order(interleaved.Order):
    def warm_up(self, stage: int) -> int:
        return self.chunks * self.stages - stage - 1
