"""Techniques: each is a function that turns a block into another block, as a job's knobs ask.

A new one is a file here and a line in ``TECHNIQUES``. Where its knob is off, it changes nothing.
"""

from collections.abc import Callable

from simlib.spec.job import Job
from simlib.techniques import adapters, offload, optimizers, recompute, zero
from simlib.techniques.block import Block
from simlib.workloads.layer import Lowered

Technique = Callable[[Block, Job], Block]

TRAINING_TECHNIQUES: list[Technique] = [adapters.apply]
"""These change what is trained. They read only ``train``, and may make a block faster, so floors see them."""
TECHNIQUES: list[Technique] = [recompute.apply, zero.apply, optimizers.apply, offload.apply]
"""These follow, in this order: each sees what the earlier ones have left."""


def as_trained(lowered: Lowered, job: Job) -> Lowered:
    """Return a model under ``TRAINING_TECHNIQUES``. Frozen tied weights have no gradients to sum."""
    first, *body, last = (block.layers for block in _applied(TRAINING_TECHNIQUES, lowered, job))
    is_trained = any(group.trained for layer in first for group in layer.parameters)
    return Lowered(
        first, tuple(body), lowered.pattern, last, lowered.boundary_bytes, lowered.tied_params * is_trained
    )


def with_techniques(lowered: Lowered, job: Job) -> list[Block]:
    """Return each of a model's kinds of block under ``TECHNIQUES``."""
    return _applied(TECHNIQUES, lowered, job)


def _applied(techniques: list[Technique], lowered: Lowered, job: Job) -> list[Block]:
    blocks = []
    for kind, layers in enumerate(lowered.kinds):
        block = Block(layers, lowered.boundary_bytes, 0 < kind <= len(lowered.body))
        for technique in techniques:
            block = technique(block, job)
        blocks.append(block)
    return blocks
