"""What the rules assume of a model that is no transformer."""

from typing import ClassVar

from simlib.spec.fields import MAX_COUNT, HashOnce


class PlainModel(HashOnce):
    idle_knobs: ClassVar[tuple[str, ...]] = ("split", "kp1", "kp2", "cp_algo")
    """The knobs that it does not take, besides those of experts and of embedding tables."""
    one_pass: ClassVar[bool] = False
    """Whether a step is one forward and one backward pass, with no micro-batches."""
    has_own_batch: ClassVar[bool] = False
    """Whether its sizes include the batch, whatever ``train`` says."""
    experts: ClassVar[int] = 0
    expert_groups: ClassVar[int] = 1
    query_groups: ClassVar[int] = MAX_COUNT
    tied_embeddings: ClassVar[bool] = False
    linear_bias: ClassVar[bool] = False
