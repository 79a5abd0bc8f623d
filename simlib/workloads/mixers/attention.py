"""Softmax attention: multi-head, grouped-query or latent, over all earlier tokens or a sliding window."""

from math import ceil

from simlib.spec.errors import InputError
from simlib.spec.framework import Module
from simlib.spec.job import Job
from simlib.spec.mixers import Mixer
from simlib.spec.model import Fault
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Saved, weights
from simlib.workloads.linear import column_parallel_linear, plain_linear, row_parallel_linear
from simlib.workloads.mixers.attention_core import Heads, attention_core, context_fault
from simlib.workloads.split import Split, exchange, pointwise


class FullAttention(Mixer):
    """Each token attends to every earlier one."""

    def window(self, model: Transformer) -> int | None:
        """Return how many earlier keys a query sees; None for all."""
        return None

    def check(self, model: Transformer) -> None:
        if model.heads % model.query_groups:
            raise InputError(f"model.kv_heads={model.kv_heads} must divide model.heads={model.heads}")
        if model.head_dim is None and model.hidden % model.heads:
            raise InputError(
                f"model.heads={model.heads} must divide model.hidden={model.hidden}, or set model.head_dim"
            )
        if model.latent_kv_rank and model.attention_gate:
            raise InputError("model.attention_gate is not modelled with latent attention: set it to false")
        if model.latent_kv_rank and model.latent_rope_dim >= model.qk_dim:
            raise InputError(
                f"model.latent_rope_dim={model.latent_rope_dim} must be under head_dim={model.qk_dim}"
            )

    def shape_fault(self, model: Transformer, job: Job) -> Fault | None:
        kp2 = job.parallelism.kp2
        if model.heads % kp2:
            return Fault(f"kp2={kp2} does not divide the {model.heads} attention heads", ("kp2",))
        if model.query_groups % kp2 and kp2 % model.query_groups:
            return Fault(
                f"kp2={kp2} is no divisor or multiple of the {model.query_groups} kv_heads", ("kp2",)
            )
        return None

    def batch_fault(self, model: Transformer, job: Job) -> Fault | None:
        return context_fault(job, model.heads)

    def layer(self, model: Transformer, split: Split) -> Layer:
        """Return the QKV projection, the rotary embedding, attention itself and the output projection."""
        heads = model.heads // split.kp2
        kv_heads = ceil(model.query_groups / split.kp2)
        qkv_width = heads * model.qk_dim + kv_heads * (model.qk_dim + model.v_dim)
        qkv_bytes = split.tokens * qkv_width * ACTIVATION_BYTES
        if model.latent_kv_rank:
            projection = latent_projection(model, split, model.latent_kv_rank)
        else:
            width = qkv_width + heads * model.v_dim * model.attention_gate
            projection = column_parallel_linear(split, model.hidden, width, model.qkv_bias, parts=3)
            projection = projection.as_module("first_linear")
        if model.qk_norm:
            projection += _qk_norm(model, split, (heads + kv_heads) * model.qk_dim)
        keeps = split.framework.memory.keeps
        maker: Module = "latent" if model.latent_kv_rank else "first_linear"
        stays = "alternate_products" in keeps and not model.latent_kv_rank
        qkv = Saved("queries, keys and values", qkv_bytes, () if stays else (maker,))
        is_rotated = not (model.learned_positions or model.latent_kv_rank or model.qk_norm)
        if is_rotated and split.framework.keeps_unfused("unrotated_qkv"):
            qk_bytes = split.tokens * (heads + kv_heads) * model.qk_dim * ACTIVATION_BYTES
            projection += Layer(saved=(Saved("unrotated queries and keys", qk_bytes, (maker,)),))
        shape = Heads(heads, kv_heads, model.qk_dim, model.v_dim, self.window(model), model.dropout)
        # Attention needs its own output in 16 bits. That is the next matrix's input, unless this takes 8,
        # or a gate or a copy lies between them.
        output_bytes = split.tokens * heads * model.v_dim * ACTIVATION_BYTES
        is_copied = split.framework.flash_attention and "attention_output" in keeps
        is_kept = split.dtype == "fp8" or model.attention_gate or is_copied
        output = Layer(saved=(Saved("attention output", output_bytes),) * is_kept)
        if model.attention_gate:
            output += pointwise(3 * output_bytes, saves=Saved("gate input", output_bytes))
        # Rotating queries and keys, or else splitting and transposing them, reads and writes each once.
        return (
            projection
            + pointwise(2 * qkv_bytes, launches=2, saves=qkv)
            + attention_core(split, shape)
            + output
            + weights(heads * model.attention_sinks)
            + output_projection(model, split)
        )


class SlidingAttention(FullAttention):
    """Each token attends to the last ``model.sliding_window`` tokens."""

    def window(self, model: Transformer) -> int | None:
        return model.sliding_window

    def check(self, model: Transformer) -> None:
        super().check(model)
        if not model.sliding_window:
            raise InputError("model.mixers lists sliding_attention: set model.sliding_window")


def _qk_norm(model: Transformer, split: Split, width: int) -> Layer:
    """Return the norms on a device's ``width`` columns of queries and keys.

    A norm over the whole projection spans the kp2 ranks, which all-reduce two 32-bit sums for each token.
    """
    size_bytes = split.tokens * width * ACTIVATION_BYTES
    work = pointwise(2 * size_bytes, 2, Saved("norm input", size_bytes))
    if model.qk_norm_kind == "projection":
        sums = exchange("all_reduce", 4 * split.tokens, split.tensor)
        return work + Layer(sums, sums) + weights(width)
    return work + weights(2 * model.qk_dim) if model.qk_norm_kind == "head" else work


def output_projection(model: Transformer, split: Split) -> Layer:
    has_bias = model.linear_bias if model.attention_bias is None else model.attention_bias
    return row_parallel_linear(split, model.heads // split.kp2 * model.v_dim, model.hidden, has_bias)


def latent_projection(model: Transformer, split: Split, kv_rank: int) -> Layer:
    """Return latent attention's projections (arXiv 2405.04434). Every rank holds the narrowing ones whole."""
    heads, q_rank, tokens = model.heads // split.kp2, model.latent_q_rank or 0, split.residual_tokens
    latent_bytes = tokens * (q_rank + kv_rank) * ACTIVATION_BYTES
    down = plain_linear(
        split, tokens, model.hidden, q_rank + kv_rank + model.latent_rope_dim, parts=1 + (q_rank > 0)
    )
    norms = pointwise(2 * latent_bytes, 2, Saved("norm input", latent_bytes)) + weights(q_rank + kv_rank)
    up = column_parallel_linear(split, q_rank or model.hidden, heads * model.qk_dim)
    up += column_parallel_linear(split, kv_rank, heads * (model.qk_dim - model.latent_rope_dim + model.v_dim))
    return down + norms + up.as_module("latent")
