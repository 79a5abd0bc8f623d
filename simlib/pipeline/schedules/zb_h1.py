"""ZB-H1 (arXiv 2401.10241): 1F1B in which stage s puts off s weight gradients, to fill its bubble."""

import numpy as np

from simlib.pipeline.order import FORWARD, INPUT_GRAD, WEIGHT_GRAD, Schedule, alternate, phases
from simlib.spec.arrays import Ints


class ZeroBubbleH1(Schedule):
    splits_backward = True

    def operations(self, stage: int) -> Ints:
        count = self.microbatches
        order = alternate(np.full(count, FORWARD), np.full(count, INPUT_GRAD), self.stages - stage - 1)
        order = np.insert(order, np.flatnonzero(order == INPUT_GRAD)[stage:] + 1, WEIGHT_GRAD)
        return np.concatenate([order, phases(([WEIGHT_GRAD], min(stage, count)))])
