"""What a technique takes and returns: a block's layers, and the model state behind them."""

from dataclasses import dataclass
from typing import NamedTuple

from simlib.spec.operations import Collective, CollectiveKind, Exchange, Group, Kernel
from simlib.workloads.layer import Layers, ParameterGroup


class Buckets(NamedTuple):
    """A collective over a value for each parameter, which travels in buckets that span several blocks."""

    kind: CollectiveKind
    params: float
    element_bytes: float
    group: Group

    def bucket(self, params: float) -> Exchange:
        return Exchange(Collective(self.kind, params * self.element_bytes), self.group)


class OnHost(NamedTuple):
    """The offloaded part of a state: what the host holds, copies and works on for one device."""

    held_bytes: float = 0.0
    fetch_bytes: float = 0.0
    """Copied to the device for the forward pass, and again for the backward pass."""
    store_bytes: float = 0.0
    """Copied to the host after each backward pass."""
    step_copy_bytes: float = 0.0
    """Copied either way around the update."""
    update_bytes: float = 0.0
    """The host's memory traffic, if it runs the update."""


@dataclass(frozen=True, eq=False, slots=True)
class ModelState:
    """What one device holds of a group of parameters, and what it does to keep that up to date.

    Like a layer, it is equal only to itself, and is priced once.
    """

    parameters: ParameterGroup
    shards: Group
    """The ranks that share its optimizer state among them."""
    owned_params: float = 0.0
    """Those whose optimizer state this device has."""
    weight_bytes: float = 0.0
    gradient_bytes: float = 0.0
    optimizer_bytes: float = 0.0
    late_gradient_bytes: float = 0.0
    """Further gradients, which do not exist before the backward pass of the step's only micro-batch."""
    gathered_bytes: float = 0.0
    """Whole copies of sharded state, held only while the block runs."""
    forward_gather: tuple[Exchange, ...] = ()
    """Brings the weights for each forward pass."""
    backward_gather: tuple[Exchange, ...] = ()
    pass_reduce: tuple[Exchange, ...] = ()
    """Takes the gradients away, after each backward pass."""
    step_reduce: tuple[Buckets | Exchange, ...] = ()
    """Sums the gradients, once a step."""
    update_bytes: float = 0.0
    """The memory traffic of the optimizer's step."""
    shared_update: tuple[Kernel, ...] = ()
    """More of that step: work on whole matrices, which ``shards`` divide among them."""
    update_traffic: tuple[Exchange, ...] = ()
    step_gather: tuple[Buckets, ...] = ()
    """Hands the updated weights round."""
    on_host: OnHost = OnHost()  # noqa: RUF009 (it is a tuple)


class Block(NamedTuple):
    """The layers that stay together on a pipeline stage, on one device."""

    layers: Layers
    input_bytes: float
    in_body: bool
    """Whether it is one of the model's layers, and not the embedding or the head."""
    states: tuple[ModelState, ...] = ()
    """One for each group of its parameters. The ZeRO technique makes them, whatever the stage."""
