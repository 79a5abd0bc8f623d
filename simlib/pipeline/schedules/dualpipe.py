"""DualPipe (arXiv 2412.19437): two copies of the model, fed from the two ends of the pipeline."""

import numpy as np

from simlib.pipeline.order import Schedule
from simlib.pipeline.schedules.dualpipe_v import dual_order
from simlib.spec.arrays import Ints


class DualPipe(Schedule):
    """Each stage holds a chunk of each copy. Its chunk 0 serves the micro-batches from the nearer end."""

    splits_backward = True

    def routes(self) -> Ints:
        stage = np.arange(self.stages)
        chunk = stage >= self.stages // 2
        return np.stack([stage + chunk * self.stages, stage[::-1] + chunk * self.stages])

    def operations(self, stage: int) -> Ints:
        return dual_order(self.stages // 2, min(stage, self.stages - 1 - stage), self.microbatches // 2)
