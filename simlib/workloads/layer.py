"""The form that every workload is lowered to.

A *layer* is one device's share of a piece of the model: its operations, the tensors that it saves for the
backward pass, and its parameters. A *block* is the layers that stay together on a pipeline stage, such as
attention and its MLP.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from simlib.spec.framework import Module
from simlib.spec.operations import Exchange, Gemm, Operation

ACTIVATION_BYTES = 2

Replicas = Literal["dense", "expert", "none"]
Role = Literal["mixer", "mlp", "experts", "other"]


class Saved(NamedTuple):
    """A tensor that the forward pass keeps for the backward pass."""

    name: str
    size_bytes: float
    freed_by: tuple[Module, ...] = ()
    """The modules whose selective recomputation makes it unnecessary."""
    input_of: Role | None = None
    """The role of the matrix whose weight gradient alone needs it."""


class Matrix(NamedTuple):
    """The weight of a linear layer, for the techniques that treat those apart."""

    product: Gemm
    """The forward product, whose ``[k,n]`` operand it is."""
    role: Role = "other"
    parts: int = 1
    """The projections that it joins, such as three for queries, keys and values."""

    @property
    def params(self) -> int:
        return self.product.batch * self.product.k * self.product.n

    @property
    def replicas(self) -> Replicas:
        return "expert" if self.role == "experts" else "dense"


class Recomputable(NamedTuple):
    """A part of a layer's forward pass that selective recomputation can repeat."""

    module: Module
    forward: tuple[Operation, ...]
    within: Module | None = None
    """A larger module that contains this one, and so repeats it already."""


class ParameterGroup(NamedTuple):
    """Parameters on one device that are stored, replicated and trained alike."""

    params: float
    largest: int = 0
    """The elements of the largest weight that the layer reads, which sizes a temporary gradient."""
    replicas: Replicas = "dense"
    """Which ranks hold the same values: the data-parallel ones, those with the same experts, or no other."""
    dtype: str = "bf16"
    trained: bool = True
    """Whether it has a dense gradient and optimizer state."""
    sync: tuple[Exchange, ...] = ()
    """Collectives that it needs once a step, besides the gradient sync of its replicas."""
    copy_bytes: float = 0.0
    """Further copies of it in the form that its GEMMs read, all together."""


@dataclass(frozen=True, eq=False, slots=True)
class Layer:
    """One device's share of a piece of the model, on one micro-batch. ``a + b`` runs a and then b.

    A layer is equal only to itself. The functions that make layers are cached, so the same
    object comes back for the same knobs, and is priced once.
    """

    forward: tuple[Operation, ...] = ()
    input_grad: tuple[Operation, ...] = ()
    weight_grad: tuple[Operation, ...] = ()
    """The part of the backward pass that a zero-bubble schedule may put off."""
    recompute: tuple[Operation, ...] = ()
    """What runs again before the backward pass. Lowering leaves it empty, for a technique to fill."""
    saved: tuple[Saved, ...] = ()
    parameters: tuple[ParameterGroup, ...] = ()
    recomputable: tuple[Recomputable, ...] = ()
    scratch_bytes: float = 0.0
    """Held only while the layer runs."""
    routed: bool = False
    """Whether its times and activations grow with the busiest device's share of the tokens."""

    matrices: tuple[Matrix, ...] = ()
    offloaded: tuple[Saved, ...] = ()
    """Saved on the host, and not on the device. Lowering leaves it empty."""
    loss_bytes: float = 0.0
    """Held only while a loss runs, and so gone before the layer makes its first weight gradient."""

    def __add__(self, other: "Layer") -> "Layer":
        return Layer(
            self.forward + other.forward,
            other.input_grad + self.input_grad,
            other.weight_grad + self.weight_grad,
            self.recompute + other.recompute,
            self.saved + other.saved,
            self.parameters + other.parameters,
            self.recomputable + other.recomputable,
            max(self.scratch_bytes, other.scratch_bytes),
            self.routed or other.routed,
            self.matrices + other.matrices,
            self.offloaded + other.offloaded,
            max(self.loss_bytes, other.loss_bytes),
        )

    @property
    def params(self) -> float:
        return sum(group.params for group in self.parameters)

    @property
    def saved_bytes(self) -> float:
        return sum(tensor.size_bytes for tensor in self.saved)

    def as_module(self, module: Module) -> "Layer":
        """Return the layer as a module that ``framework.selective`` can name, to have it recomputed."""
        inner = tuple(each._replace(within=module) for each in self.recomputable)
        return replace(self, recomputable=(*inner, Recomputable(module, self.forward)))

    def freed_by(self, module: Module) -> "Layer":
        """Return the layer as one whose saved tensors need not be kept if that module is recomputed."""
        saved = tuple(tensor._replace(freed_by=(*tensor.freed_by, module)) for tensor in self.saved)
        return replace(self, saved=saved)

    def with_role(self, role: Role) -> "Layer":
        """Return the layer with all its matrices marked as those of a mixer, an MLP or routed experts."""
        saved = tuple([each._replace(input_of=role) if each.input_of else each for each in self.saved])
        return replace(
            self, saved=saved, matrices=tuple([each._replace(role=role) for each in self.matrices])
        )

    def borrowing_weights(self) -> "Layer":
        """Return the layer as one that reads another layer's weights, and owns none."""
        return replace(
            self, parameters=tuple(group._replace(params=0, copy_bytes=0) for group in self.parameters)
        )


def weights(count: int) -> Layer:
    """Return small parameters, such as a norm's scale, whose work other kernels include."""
    return Layer(parameters=(ParameterGroup(count),))


Layers = tuple[Layer, ...]


class Lowered(NamedTuple):
    """A workload on one device, as the layers of each of its blocks."""

    first: Layers
    """The block that stays in the first virtual stage, such as the embedding."""
    body: tuple[Layers, ...]
    """Each different block of those that the stages share out."""
    pattern: tuple[int, ...]
    """For each of the model's ``layers`` in turn, its index in ``body``."""
    last: Layers
    boundary_bytes: float
    """What one block hands to the next: a pipeline send, and all that full recomputation keeps."""
    tied_params: int = 0
    """Parameters of ``first`` of which ``last`` holds a copy."""

    @property
    def kinds(self) -> tuple[Layers, ...]:
        """Each kind of block once: the first, those of the body, and the last."""
        return (self.first, *self.body, self.last)

    def layers(self) -> list[Layer]:
        """Return every layer of the model in order, with repeats."""
        blocks = (self.first, *(self.body[kind] for kind in self.pattern), self.last)
        return [layer for block in blocks for layer in block]


class Totals(NamedTuple):
    """Figures of the whole model, whatever its layout."""

    params: int
    active_params: int
    flops_per_sequence: float
    matrices: tuple[Matrix, ...] = ()
    """Every one that a sequence passes through, if the model can take adapters."""
    adapter_params: int | None = None
