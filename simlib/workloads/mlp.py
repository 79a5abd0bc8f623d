"""A transformer's dense MLP."""

from functools import lru_cache

from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer
from simlib.workloads.residual import norm, residual_add
from simlib.workloads.split import Split, first_linear, pointwise, second_linear


@lru_cache(maxsize=4096)
def mlp_layer(model: Transformer, split: Split) -> Layer:
    return norm(model, split) + feed_forward(model, split, model.ffn_hidden) + residual_add(model, split)


def feed_forward(model: Transformer, split: Split, ffn_hidden: int) -> Layer:
    """Return the two or three matrices, with the activation between them."""
    width, selective = ffn_hidden // split.kp2, split.framework.selective
    widen = first_linear(split, model.hidden, model.mlp_inputs * width, model.linear_bias)
    return (
        widen.redone(split.tokens * model.mlp_inputs * width * ACTIVATION_BYTES, "first_linear" in selective)
        + activation(model, split.tokens * width, redo="activation" in selective)
        + second_linear(split, width, model.hidden, model.linear_bias)
    )


def activation(model: Transformer, outputs: float, redo: bool) -> Layer:
    """Return the activation function. Redoing it frees its output, which the next matrix would have saved."""
    output_bytes = outputs * ACTIVATION_BYTES
    input_bytes = model.mlp_inputs * output_bytes
    work = pointwise(input_bytes + output_bytes, saved_bytes=input_bytes) + Layer(scratch_bytes=input_bytes)
    return work.redone(output_bytes, redo)
