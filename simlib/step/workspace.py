"""The workspace: what a device holds for a moment, beside the model state and the saved activations.

A peak lies at one moment, so temporaries that never exist together are compared, and not added. In the
backward pass's order, the moments are the loss, the head's weight gradient, each layer, and the embedding.
"""

from functools import lru_cache
from typing import NamedTuple

from simlib.spec.arrays import Floats
from simlib.spec.framework import MemoryCosts
from simlib.step.cost import COLUMN
from simlib.techniques.block import Block, ModelState
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Layers


class _ZeroBuffers(NamedTuple):
    """The whole weights that ZeRO gathers for a block's pass, and the gradients that it reduces after it."""

    gathered_bytes: float
    reduced_bytes: float

    def unneeded_bytes(self, ahead_bytes: float) -> float:
        """Return what an end of the model needs less than a body block, which holds its weights twice.

        Only a layer's ``ahead_bytes`` are gathered ahead, and its own weights go before the reduce starts.
        """
        gathered_bytes = self.gathered_bytes
        return max(0.0, 2 * gathered_bytes - max(gathered_bytes - self.reduced_bytes, 0.0) - ahead_bytes)


def scratch_bytes_of(layer: Layer) -> float:
    """Return a layer's own temporaries, with the 16-bit gradient of its largest weight."""
    largest = max([group.largest for group in layer.parameters], default=0)
    return layer.scratch_bytes + ACTIVATION_BYTES * largest


def write_workspaces(records: Floats, blocks: list[Block], memory: MemoryCosts, alone: bool) -> None:
    """Put each kind of block's workspace in its place in the backward pass.

    ``records`` is [block, load, COLUMN], with what each block needs by itself. On a stage that is ``alone``,
    one micro-batch is in flight, so what the earlier moments have freed is known.
    """
    fixed = records[:, 0]
    first, *body, last = fixed[:, COLUMN.workspace_bytes].tolist()
    _, *saved, head_bytes = fixed[:, COLUMN.saved_bytes].tolist()
    table, *middle, head = [_zero_buffers(block.states) for block in blocks]
    ahead_bytes = max(each.gathered_bytes for each in middle)
    first, last = first - table.unneeded_bytes(ahead_bytes), last - head.unneeded_bytes(ahead_bytes)
    loss_bytes = max([layer.loss_bytes for layer in blocks[-1].layers], default=0.0)
    last = max(last, loss_bytes * memory.workspace_correction + head.gathered_bytes)
    if head.reduced_bytes:  # the head's gradients are still on their way while the last layer runs
        last_layer = max(size - each.reduced_bytes for size, each in zip(body, middle, strict=True))
        last = max(last, last_layer + head.reduced_bytes - head_bytes)
    if memory.dummy_gradients:
        dummy_bytes = max(_dummy_bytes(block.layers) for block in blocks[1:-1])
        first, *body, last = (each + dummy_bytes for each in (first, *body, last))
    if alone:
        routed = records[1:-1, 1]
        whole = routed[:, COLUMN.saved_bytes] + routed[:, COLUMN.workspace_bytes] + saved + body
        fixed[0, COLUMN.closing_bytes] = max(first, whole.max())
        first, body = 0.0, [max(0.0, each - head_bytes) for each in body]
    fixed[:, COLUMN.workspace_bytes] = first, *body, last


@lru_cache(maxsize=32768)
def _zero_buffers(states: tuple[ModelState, ...]) -> _ZeroBuffers:
    return _ZeroBuffers(
        sum(each.collective.size_bytes for state in states for each in state.forward_gather),
        sum(each.collective.size_bytes for state in states for each in state.pass_reduce),
    )


@lru_cache(maxsize=16384)
def _dummy_bytes(layers: Layers) -> float:
    """Return the size of one 16-bit gradient for each different shape among a block's matrices."""
    shapes = {(each.product.k, each.product.n) for layer in layers for each in layer.matrices}
    return ACTIVATION_BYTES * sum(k * n for k, n in shapes)
