"""ZB-V (arXiv 2405.15362), in the fixed order of torch's ``ScheduleZBVZeroBubble``."""

import numpy as np

from simlib.pipeline.order import FORWARD, INPUT_GRAD, KINDS, WEIGHT_GRAD, Schedule, phases
from simlib.spec.arrays import Ints

# The forward pass, the input gradient and the weight gradient, of chunk 0 and of chunk 1.
F0, I0, W0 = FORWARD, INPUT_GRAD, WEIGHT_GRAD
F1, I1, W1 = KINDS + F0, KINDS + I0, KINDS + W0


class VShape(Schedule):
    """The model runs down the stages and back, so the embedding and the head share stage 0."""

    splits_backward = True

    def routes(self) -> Ints:
        down = np.arange(self.stages)
        return np.concatenate([down, self.stages + down[::-1]])[np.newaxis]


class ZeroBubbleV(VShape):
    def operations(self, stage: int) -> Ints:
        """Write the order for at least ``2 * stages - 1`` micro-batches, then drop the surplus passes."""
        later, planned = self.stages - stage, max(self.microbatches, 2 * self.stages - 1)
        order = phases(
            ([F0], 2 * later - 1),
            ([F1, F0], stage),
            ([F1, I1, W1], later),
            ([F0, I0, W0, F1, I1, W1], planned - self.stages),
            ([I0, I1], stage),
            ([I0, W0], later),
            ([W1], stage),
            ([W0], stage),
        )
        surplus = [np.flatnonzero(order == code)[self.microbatches :] for code in (F0, I0, W0, F1, I1, W1)]
        return np.delete(order, np.concatenate(surplus))
