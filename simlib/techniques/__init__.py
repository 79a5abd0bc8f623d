"""Techniques: each is a function that turns a block into another block, as a job's knobs ask.

A new one is a file here and a line in ``TECHNIQUES``. Where its knob is off, it changes nothing.
Adapters come before these and before every floor, since they change what is trained, and make a block faster.
"""

from collections.abc import Callable

from simlib.spec.job import Job
from simlib.techniques import offload, optimizers, recompute, storage, zero
from simlib.techniques.block import Block
from simlib.workloads.layer import Lowered

Technique = Callable[[Block, Job], Block]

TECHNIQUES: list[Technique] = [recompute.apply, zero.apply, optimizers.apply, offload.apply, storage.apply]
"""They apply in this order: each sees what the earlier ones have left."""


def with_techniques(lowered: Lowered, job: Job) -> list[Block]:
    """Return each of a model's kinds of block under ``TECHNIQUES``."""
    blocks = []
    for kind, layers in enumerate(lowered.kinds):
        block = Block(layers, lowered.boundary_bytes, 0 < kind <= len(lowered.body))
        for technique in TECHNIQUES:
            block = technique(block, job)
        blocks.append(block)
    return blocks
