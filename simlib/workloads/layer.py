"""The form that every workload is lowered to: blocks of layers, each made of operations."""

from dataclasses import dataclass
from typing import NamedTuple

from simlib.spec.operations import Exchange, Group, Operation

ACTIVATION_BYTES = 2


@dataclass(frozen=True, eq=False, slots=True)
class Layer:
    """One device's share of a piece of the model, on one micro-batch. Layers add up with ``+``.

    A layer is equal only to itself. The functions that make layers are cached, so the same
    object comes back for the same knobs, and is priced once.
    """

    forward: tuple[Operation, ...] = ()
    input_grad: tuple[Operation, ...] = ()
    weight_grad: tuple[Operation, ...] = ()
    selective: tuple[Operation, ...] = ()
    """The part of ``forward`` that selective recomputation redoes."""
    update: tuple[Exchange, ...] = ()
    """Once a step, besides the gradient sync and the optimizer."""
    routed: bool = False
    """Whether its times and activations grow with the busiest device's share of the tokens."""
    params: int = 0
    expert_params: int = 0
    """These are not among ``params``, since other ranks replicate them."""
    table_bytes: float = 0.0
    """Embedding rows, which have no dense gradient or optimizer state."""
    largest_weight: int = 0
    saved_bytes: float = 0.0
    """Kept from the forward pass for the backward pass."""
    selective_freed_bytes: float = 0.0
    scratch_bytes: float = 0.0
    """Held only while the layer runs."""

    def __add__(self, other: "Layer") -> "Layer":
        return Layer(
            self.forward + other.forward,
            other.input_grad + self.input_grad,
            other.weight_grad + self.weight_grad,
            self.selective + other.selective,
            self.update + other.update,
            self.routed or other.routed,
            self.params + other.params,
            self.expert_params + other.expert_params,
            self.table_bytes + other.table_bytes,
            max(self.largest_weight, other.largest_weight),
            self.saved_bytes + other.saved_bytes,
            self.selective_freed_bytes + other.selective_freed_bytes,
            max(self.scratch_bytes, other.scratch_bytes),
        )

    def redone(self, freed_bytes: float, when: bool) -> "Layer":
        """Return the layer as one that selective recomputation redoes, if ``when``."""
        return self + Layer(selective=self.forward, selective_freed_bytes=freed_bytes) if when else self


Block = tuple[Layer, ...]
"""The layers that stay together on a stage: in a transformer, attention and its MLP."""


class Lowered(NamedTuple):
    """A workload on one device. ``first`` and ``last`` sit in the first and the last cell."""

    first: Block
    body: tuple[tuple[Block, int], ...]
    """Runs of (block, count), which the stages share out."""
    last: Block
    boundary_bytes: float
    """What one block hands to the next: a pipeline send, and all that full recomputation keeps."""
    copies: Group
    """The ranks within one replica of the model that hold the same weights."""
    tied_params: int = 0
    """Parameters of ``first`` of which ``last`` holds a copy."""

    @property
    def runs(self) -> tuple[tuple[Block, int], ...]:
        """Every block in order, as (block, count)."""
        return ((self.first, 1), *self.body, (self.last, 1))


class Totals(NamedTuple):
    """Figures of the whole model, whatever its layout."""

    params: int
    active_params: int
    flops_per_sequence: float
