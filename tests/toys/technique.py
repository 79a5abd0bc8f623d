"""A technique in one file: saved activations are packed into half their bytes, and unpacked for backward.

To add one, give ``Parallelism`` a field with a ``Knob``, and add it as null to conf/parallelism/_unset.yaml.
Take the level ``memory`` if it only frees memory at a cost in time, and ``state`` if it changes only the
model state. Write ``apply(block, job)``, and add it to ``TECHNIQUES``, where each sees what the earlier ones
have left. Make new layers in a cached function, since each object is priced once.

What it drops from the saved tensors is counted as workspace. A rule for its knob goes in ``state_fault``, and
if that reads another level, say so in ``READ_FROM_EARLIER_LEVELS``. A technique that makes the layers faster
must come before the floors, as ``with_adapters`` does.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

from simlib import Parallelism
from simlib.spec.knobs import Knob
from simlib.spec.operations import Stream

PASSES_OVER_THE_BYTES = 6


@dataclass(frozen=True, kw_only=True)
class Layout(Parallelism):
    """In the product, the knob would be a field of ``Parallelism`` itself."""

    packed: Annotated[bool, Knob("memory")] = False


def apply(block, job):
    return block._replace(layers=tuple(map(_packed, block.layers))) if job.parallelism.packed else block


@cache
def _packed(layer):
    work = (Stream(PASSES_OVER_THE_BYTES * layer.saved_bytes),)
    halves = tuple(tensor._replace(size_bytes=tensor.size_bytes / 2) for tensor in layer.saved)
    return replace(layer, forward=layer.forward + work, input_grad=work + layer.input_grad, saved=halves)
