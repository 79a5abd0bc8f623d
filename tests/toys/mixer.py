"""A mixer in one file: each token takes the mean of those before it, between two projections.

A mixer is a subclass of ``Mixer`` with a line in ``MIXERS``. Its ``layer`` adds up pieces such as
``column_parallel_linear``, which bring their backward passes, saved tensors and collectives with them.
``check``, ``shape_fault`` and ``batch_fault`` refuse what it cannot take. Sizes of its own are new fields of
``Transformer``.
"""

from simlib.spec.mixers import Mixer
from simlib.spec.model import Fault
from simlib.workloads.layer import ACTIVATION_BYTES, Saved
from simlib.workloads.linear import column_parallel_linear, row_parallel_linear
from simlib.workloads.split import pointwise


class RunningMean(Mixer):
    def shape_fault(self, model, job):
        return Fault("a running mean needs the whole sequence", ("kp1",)) if job.parallelism.kp1 > 1 else None

    def layer(self, model, split):
        width = model.hidden // split.kp2
        size_bytes = split.tokens * width * ACTIVATION_BYTES
        return (
            column_parallel_linear(split, model.hidden, width)
            + pointwise(2 * size_bytes, saves=Saved("sums", size_bytes))
            + row_parallel_linear(split, width, model.hidden)
        )
