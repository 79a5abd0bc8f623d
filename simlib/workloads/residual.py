"""The memory-bound work on a transformer's residual stream."""

from simlib.spec.operations import Group
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer
from simlib.workloads.split import Split, exchange, pointwise

UNFUSED_NORM_LAUNCHES = 7  # cast, square, mean, add and root, multiply, cast, scale


def residual_bytes(model: Transformer, split: Split) -> int:
    return split.residual_tokens * model.hidden * ACTIVATION_BYTES


def norm(model: Transformer, split: Split, feeds_matrix: bool = True) -> Layer:
    """Return a norm. Redoing it frees its output, which the next matrix would have saved.

    Under the CR split kp1 ranks share each token, so they all-reduce its sums and no fused kernel fits.
    """
    framework, size_bytes = split.framework, residual_bytes(model, split)
    sharing = Group("tensor", split.kp1 if split.two_d else 1, split.kp2)
    if (framework.fused_norm or framework.compiled) and sharing.size == 1:
        work = pointwise(2 * size_bytes, saved_bytes=size_bytes)
    else:
        elements = size_bytes / ACTIVATION_BYTES
        work = pointwise(
            elements * framework.time.unfused_norm_bytes,
            UNFUSED_NORM_LAUNCHES,
            size_bytes + elements * framework.memory.unfused_norm_bytes,
        )
    sums = exchange("all_reduce", 2 * split.residual_tokens * sharing.size, sharing)
    weights = Layer(sums, sums, params=model.hidden * (2 if model.norm == "layer" else 1))
    return (work + weights).redone(work.saved_bytes, feeds_matrix and "norm" in framework.selective)


def residual_add(model: Transformer, split: Split) -> Layer:
    """Return the add that ends a layer, with dropout's mask of one byte an element if there is one."""
    size_bytes = residual_bytes(model, split)
    mask_bytes = size_bytes / ACTIVATION_BYTES if model.dropout else 0
    add = pointwise(3 * size_bytes + mask_bytes, saved_bytes=mask_bytes)
    return norm(model, split, feeds_matrix=False) + add if model.post_norms else add
