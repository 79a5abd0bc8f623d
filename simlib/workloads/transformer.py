"""A decoder-only transformer: embedding, blocks of attention and MLP, and the output head."""

from dataclasses import replace
from functools import lru_cache
from math import ceil

from simlib.compute import kernel_flops
from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.model import Transformer
from simlib.spec.operations import Attention, Gemm, Stream
from simlib.workloads.attention import attention_layer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Lowered, Totals
from simlib.workloads.residual import norm, residual_add, residual_bytes
from simlib.workloads.split import ALONE, Split, exchange, first_linear, pointwise, second_linear

KNOBS = ("split", "kp1", "kp2", "micro_batch", "sequence_parallel", "cp_algo")
LOSS_LAUNCHES = 8  # cast, maximum, subtract, pick the target, exponent, sum, logarithm, divide


def lower(job: Job, ends_together: bool) -> Lowered:
    """Return one device's layers. ``ends_together`` says that the embedding and the head share it."""
    return _lower(job.model, Split.of(job), ends_together)


def totals(model: Transformer, seq_len: int, framework: Framework) -> Totals:
    """Count parameters and FLOPs on the unsplit model, with no padding and causal attention halved."""
    framework = replace(framework, vocab_multiple=1, flash_attention=True)
    whole = _lower(model, Split(framework, "bf16", seq_len), ends_together=True)
    params = sum(count * layer.params for block, count in whole.runs for layer in block)
    forward_flops = sum(
        count * kernel_flops(operation)
        for block, count in whole.runs
        for layer in block
        for operation in layer.forward
        if isinstance(operation, Gemm | Attention)
    )
    return Totals(params, params, 3 * forward_flops)


def _lower(model: Transformer, split: Split, ends_together: bool) -> Lowered:
    table = _embedding(model, split)
    return Lowered(
        first=(table,),
        body=(((attention_layer(model, split), _mlp(model, split)), model.layers),),
        last=(_head(model, split, own_weight=not (model.tied_embeddings and ends_together)),),
        boundary_bytes=residual_bytes(model, split),
        copies=ALONE if split.two_d else split.context,
        tied_params=table.largest_weight if model.tied_embeddings and not ends_together else 0,
    )


@lru_cache(maxsize=4096)
def _mlp(model: Transformer, split: Split) -> Layer:
    width = model.ffn_hidden // split.kp2
    inputs = 2 if model.gated_mlp else 1
    output_bytes = split.tokens * width * ACTIVATION_BYTES
    selective = split.framework.selective
    widen = first_linear(split, model.hidden, inputs * width, model.linear_bias)
    activation = pointwise((inputs + 1) * output_bytes, saved_bytes=inputs * output_bytes)
    return (
        norm(model, split)
        + widen.redone(inputs * output_bytes, "first_linear" in selective)
        + activation.redone(output_bytes, "activation" in selective)
        + second_linear(split, width, model.hidden, model.linear_bias)
        + residual_add(model, split)
        + Layer(scratch_bytes=inputs * output_bytes)
    )


def _vocab_share(model: Transformer, split: Split) -> int:
    multiple = split.framework.vocab_multiple
    return ceil(model.vocab / (split.kp2 * multiple)) * multiple


@lru_cache(maxsize=4096)
def _embedding(model: Transformer, split: Split) -> Layer:
    """Return the lookup in a table split by vocabulary. Its gradient is a dense, zeroed table."""
    elements, group = split.tokens * model.hidden, split.tensor
    table = _vocab_share(model, split) * model.hidden // (split.kp1 if split.two_d else 1)
    lookup = Stream(2 * elements * ACTIVATION_BYTES, launches=2)
    clear_and_add = Stream(table * (ACTIVATION_BYTES + split.framework.time.accumulate_bytes))
    return Layer(
        (lookup, *exchange("reduce_scatter" if split.sequence_parallel else "all_reduce", elements, group)),
        exchange("all_gather", elements, group) if split.sequence_parallel else (),
        (lookup, clear_and_add),
        params=table + model.learned_positions * model.hidden,
        largest_weight=table,
    )


@lru_cache(maxsize=4096)
def _head(model: Transformer, split: Split, own_weight: bool) -> Layer:
    """Return the last norm, the logits in 16 bits, and a cross-entropy split by vocabulary."""
    vocab = _vocab_share(model, split)
    logits, framework = split.tokens * vocab, split.framework
    projection = first_linear(split._replace(dtype="bf16"), model.hidden, vocab)
    half = Stream(logits * framework.time.logit_bytes / 2, LOSS_LAUNCHES)
    loss = Layer(
        (half, *3 * exchange("all_reduce", 2 * split.tokens, split.tensor)),
        (half._replace(launches=LOSS_LAUNCHES // 2),),
        saved_bytes=logits * ACTIVATION_BYTES,
        scratch_bytes=logits * framework.memory.logit_bytes,
    )
    return norm(model, split) + (projection if own_weight else replace(projection, params=0)) + loss
