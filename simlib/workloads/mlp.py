"""A transformer's dense MLP."""

from dataclasses import replace
from functools import lru_cache

from simlib.spec.framework import Module
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Saved
from simlib.workloads.linear import column_parallel_linear, row_parallel_linear
from simlib.workloads.residual import input_norm, residual_add
from simlib.workloads.split import Split, pointwise


@lru_cache(maxsize=4096)
def mlp_layer(model: Transformer, split: Split) -> Layer:
    """Return the norm, the MLP and the residual add."""
    return (
        input_norm(model, split) + feed_forward(model, split, model.ffn_hidden) + residual_add(model, split)
    )


def feed_forward(model: Transformer, split: Split, ffn_hidden: int) -> Layer:
    """Return the two or three matrices, with the activation function between them.

    Recomputing a module frees its output, which the next one would have saved as its input.
    """
    width = ffn_hidden // split.kp2
    up = column_parallel_linear(
        split, model.hidden, model.mlp_inputs * width, model.linear_bias, model.mlp_inputs
    )
    function = activation(model, split, split.tokens * width, "activation").freed_by("first_linear")
    if model.gated_mlp and "alternate_products" in split.framework.memory.keeps:
        inputs, *others = function.saved  # the gate's projection stays, and the other one is recomputed
        half = inputs._replace(size_bytes=inputs.size_bytes / 2)
        function = replace(function, saved=(half._replace(freed_by=()), half, *others))
        # The last matrix's output stays too, before it is scattered. It is as large as the gathered input.
        up = replace(up, saved=tuple(each._replace(freed_by=()) for each in up.saved))
    return (
        up.as_module("first_linear")
        + function
        + row_parallel_linear(split, width, model.hidden, model.linear_bias).freed_by("activation")
    ).with_role("mlp")


def activation(model: Transformer, split: Split, outputs: float, module: Module) -> Layer:
    """Return the activation function, such as SwiGLU, for so many output elements, as a module."""
    output_bytes = outputs * ACTIVATION_BYTES
    input_bytes = model.mlp_inputs * output_bytes
    work = pointwise(input_bytes + output_bytes, saves=Saved("activation input", input_bytes))
    keeps_gate = model.gated_mlp and split.framework.keeps_unfused("gate_activation")
    gate = (Saved("activated gate", output_bytes, (module,)),) * keeps_gate
    return (work + Layer(saved=gate, scratch_bytes=input_bytes)).as_module(module)
