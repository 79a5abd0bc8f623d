"""Techniques: each is a function that turns a block into another block, as a job's knobs ask.

A new one is a file here and a line in ``TECHNIQUES``. Where its knob is off, it changes nothing.
"""

from collections.abc import Callable

from simlib.spec.job import Job
from simlib.techniques import recompute, zero
from simlib.techniques.block import Block

TECHNIQUES: list[Callable[[Block, Job], Block]] = [recompute.apply, zero.apply]
"""In the order in which they apply: each sees what the earlier ones have left."""


def with_techniques(block: Block, job: Job) -> Block:
    for technique in TECHNIQUES:
        block = technique(block, job)
    return block
