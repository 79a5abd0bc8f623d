"""The one record of what a block costs. The simulator, the floors and the balancer only add these up.

Compiled loops see a record as one row of an array, and find its fields through ``COLUMN``:

>>> row = [0.0] * COLUMNS
>>> row[COLUMN.forward_s] = 0.25
>>> BlockCost(*row).forward_s
0.25
"""

from typing import Any, NamedTuple


class BlockCost(NamedTuple):
    """One block on one device, or the sum over a virtual stage or a stage.

    Times are for one micro-batch, except where a field says "once a step".
    """

    # The three passes' time by cause. The first five are in the order of ``PassTime``'s.
    compute_s: Any = 0.0
    tensor_comm_s: Any = 0.0
    context_comm_s: Any = 0.0
    embedding_comm_s: Any = 0.0
    expert_comm_s: Any = 0.0
    recompute_s: Any = 0.0
    zero_comm_s: Any = 0.0
    offload_s: Any = 0.0
    """Waiting for copies to and from the host."""
    host_s: Any = 0.0
    """Waiting for the host to issue kernels."""
    pipeline_comm_s: Any = 0.0

    # The same time by pass, as the pipeline's timeline runs it.
    forward_s: Any = 0.0
    input_grad_s: Any = 0.0
    weight_grad_s: Any = 0.0
    forward_wait_s: Any = 0.0
    """The forward pass's part of ``offload_s`` and ``host_s``."""

    forward_cover_s: Any = 0.0
    """The device's own time in the forward pass, behind which the gather of updated weights can hide."""
    backward_cover_s: Any = 0.0
    """The same for the gradient sync and the backward pass, without recomputation."""
    link_busy_s: Any = 0.0
    """How long the pipeline's sends occupy the device's links."""

    # The traffic of the model state and of offload, in full. The passes hide some of it.
    forward_gather_s: Any = 0.0
    """Gathering the weights for a pass."""
    backward_gather_s: Any = 0.0
    pass_reduce_s: Any = 0.0
    """Reducing the gradients, after each backward pass."""
    forward_copy_s: Any = 0.0
    """Copying to and from the host, for the forward pass."""
    backward_copy_s: Any = 0.0
    step_reduce_s: Any = 0.0
    """The gradient sync, once a step."""
    step_gather_s: Any = 0.0
    """Gathering the updated weights, once a step."""
    optimizer_s: Any = 0.0
    """The update, once a step."""
    update_offload_s: Any = 0.0
    """The part of that which offload adds."""

    owned_params: Any = 0.0
    """The parameters that the device updates."""
    weight_bytes: Any = 0.0
    gradient_bytes: Any = 0.0
    optimizer_bytes: Any = 0.0
    late_gradient_bytes: Any = 0.0
    """Further gradients, which come only as the activations go."""
    saved_bytes: Any = 0.0
    """The activations that one micro-batch leaves until its backward pass."""
    host_state_bytes: Any = 0.0
    """The model state that the host holds for this device."""
    host_saved_bytes: Any = 0.0
    """The activations of one micro-batch that it holds."""
    closing_bytes: Any = 0.0
    """The workspace at the end of a backward pass, if no activations are left by then."""
    workspace_bytes: Any = 0.0
    """Held only while a block runs. Over several blocks this alone is a maximum, and not a sum."""

    @property
    def passes_s(self) -> Any:
        return self.forward_s + self.input_grad_s + self.weight_grad_s

    @property
    def state_bytes(self) -> Any:
        """The weights, gradients and optimizer state, which stay through the step."""
        return self.weight_bytes + self.gradient_bytes + self.optimizer_bytes


COLUMNS = len(BlockCost._fields)
COLUMN = BlockCost(*range(COLUMNS))
"""Each field's index in a row. The other way, ``BlockCost(*table.T)`` names the columns of a table."""

TIME_PARTS = tuple(name.removesuffix("_s") for name in BlockCost._fields[: COLUMN.forward_s])
MEMORY_PARTS = ("weights", "gradients", "optimizer", "activations", "workspace")
