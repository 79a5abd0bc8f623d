"""The memory-bound work on a transformer's residual stream."""

from functools import lru_cache

from simlib.spec.operations import Group
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, ParameterGroup, Saved
from simlib.workloads.split import Split, exchange, pointwise

UNFUSED_NORM_LAUNCHES = 7  # cast, square, mean, add and root, multiply, cast, scale
UNFUSED_NORM_SAVED_BYTES = 6  # for each element: the input cast to fp32, and the 16-bit input of the scaling


def residual_bytes(model: Transformer, split: Split) -> int:
    return split.residual_tokens * model.hidden * ACTIVATION_BYTES


@lru_cache(maxsize=4096)
def norm(model: Transformer, split: Split, feeds_matrix: bool = True) -> Layer:
    """Return a norm. Recomputing it frees its output, which the next matrix would have saved.

    Under the CR split kp1 ranks share each token, so they all-reduce its sums and no fused kernel fits.
    """
    framework, size_bytes = split.framework, residual_bytes(model, split)
    sharing = Group("tensor", split.kp1 if split.two_d else 1, split.kp2)
    if (framework.fused_norm or framework.compiled) and sharing.size == 1:
        work = pointwise(2 * size_bytes, saves=Saved("norm input", size_bytes))
    else:
        elements = size_bytes / ACTIVATION_BYTES
        work = pointwise(
            elements * framework.time.unfused_norm_bytes,
            UNFUSED_NORM_LAUNCHES,
            Saved("norm input", elements * UNFUSED_NORM_SAVED_BYTES),
        )
    sums = exchange("all_reduce", 2 * split.residual_tokens * sharing.size, sharing)
    work += Layer(
        sums, sums, parameters=(ParameterGroup(model.hidden * (2 if model.norm == "layer" else 1)),)
    )
    return work.as_module("norm").freed_by("norm") if feeds_matrix else work


def input_norm(model: Transformer, split: Split) -> Layer:
    """Return the norm that starts a layer, if the model has one there."""
    return norm(model, split) if model.pre_norms else Layer()


@lru_cache(maxsize=4096)
def residual_add(model: Transformer, split: Split) -> Layer:
    """Return the add that ends a layer, with dropout's mask of one byte an element if there is one."""
    size_bytes = residual_bytes(model, split)
    mask_bytes = size_bytes / ACTIVATION_BYTES if model.dropout else 0
    add = pointwise(
        3 * size_bytes + mask_bytes, saves=Saved("dropout mask", mask_bytes) if mask_bytes else None
    )
    return norm(model, split, feeds_matrix=False) + add if model.post_norms else add
