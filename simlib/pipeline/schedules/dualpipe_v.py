"""DualPipeV (github.com/deepseek-ai/DualPipe): DualPipe folded into a V, with one copy of the model."""

from collections import deque

from simlib.pipeline.order import BACKWARD, FUSED_BACKWARD, FUSED_FORWARD, KINDS, phases
from simlib.pipeline.schedules.zb_v import F0, F1, I0, I1, W0, W1, VShape
from simlib.spec.arrays import Ints

B0, B1 = BACKWARD, KINDS + BACKWARD
F0_AND_B1, F1_AND_B0 = [FUSED_FORWARD, KINDS + FUSED_BACKWARD], [KINDS + FUSED_FORWARD, FUSED_BACKWARD]


class DualPipeV(VShape):
    def operations(self, stage: int) -> Ints:
        return dual_order(self.stages, stage, self.microbatches)


def dual_order(depth: int, rank: int, microbatches: int) -> Ints:
    """Return one stage's operations in DualPipe's eight phases.

    ``depth`` is the number of stages between an end of the pipeline and its turning point, and ``rank`` is
    this stage's distance from that end. ``microbatches`` pass through each of its two chunks.
    """
    inner, outer = depth - rank - 1, rank + 1
    closing = [(B1, B0)[turn % 2] if turn < outer else (I1, I0)[turn % 2] for turn in range(2 * outer)]
    pending = deque(W1 if code == I1 else W0 for code in closing[outer:])  # oldest first
    for _ in range(inner):
        closing += [pending.popleft(), I0]
        pending.append(W0)
    return phases(
        ([F0], 2 * inner),
        ([F0, F1], outer),
        ([I1, W1, F1], inner),
        ((F0_AND_B1 if inner else [F0, B1]) + F1_AND_B0, 1),
        (F0_AND_B1 + F1_AND_B0, microbatches - 2 * depth + rank),
        ([B1, *F1_AND_B0], inner),
        (closing + list(pending), 1),
    )
