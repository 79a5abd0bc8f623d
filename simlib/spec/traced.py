"""A model that is known only by the operators of one traced step."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from simlib.spec.fields import HashOnce
from simlib.spec.operations import Kernel
from simlib.spec.plain_model import PlainModel

TRACED_BATCHES = (2, 3)
"""Sizes are linear in the micro-batch, so two traces give them all. A batch of 1 takes short cuts."""


class TracedBlock(NamedTuple):
    forward: tuple[Kernel, ...]
    input_grad: tuple[Kernel, ...]
    weight_grad: tuple[Kernel, ...]
    params: int
    tied_params: int
    """Those that it reads from an earlier block."""
    largest_weight: int
    saved_bytes: int
    output_bytes: int


@dataclass(frozen=True, kw_only=True)
class TracedModel(PlainModel):
    kind: Literal["torch"] = "torch"
    name: str
    blocks: tuple[tuple[TracedBlock, TracedBlock], ...] = field(repr=False)
    """The first block, each of the body's, and the last, each at both of TRACED_BATCHES."""

    __hash__ = HashOnce.__hash__

    @property
    def layers(self) -> int:
        return len(self.blocks) - 2
