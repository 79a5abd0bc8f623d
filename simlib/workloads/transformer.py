"""A decoder-only transformer: embedding, blocks of attention and MLP, and the output head."""

from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from math import ceil

from simlib.compute import kernel_flops
from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.operations import Attention, Gemm, Stream
from simlib.spec.transformer import Transformer
from simlib.workloads.attention import attention_layer
from simlib.workloads.layer import ACTIVATION_BYTES, Block, Layer, Lowered, Totals
from simlib.workloads.mlp import mlp_layer
from simlib.workloads.moe import Spread, moe_layers
from simlib.workloads.residual import norm, residual_bytes
from simlib.workloads.split import ALONE, Split, exchange, first_linear

MODEL = Transformer
LOSS_LAUNCHES = 8  # cast, maximum, subtract, pick the target, exponent, sum, logarithm, divide


def lower(model: Transformer, job: Job, ends_together: bool) -> Lowered:
    return _lower(model, Split.of(job), Spread.of(job) if model.experts else Spread(), ends_together)


def totals(model: Transformer, seq_len: int, framework: Framework) -> Totals:
    """Count on the unsplit model, with no padding and causal attention halved.

    Prediction layers count towards the FLOPs, and not towards the parameters.
    """
    split = Split(replace(framework, vocab_multiple=1, flash_attention=True), "bf16", seq_len)
    trained, kept = (
        _lower(each, split, Spread(), True).runs for each in (model, replace(model, mtp_layers=0))
    )
    shared = sum(count * layer.params for block, count in kept for layer in block)
    routed = sum(count * layer.expert_params for block, count in kept for layer in block)
    forward_flops = sum(
        count * kernel_flops(operation)
        for block, count in trained
        for layer in block
        for operation in layer.forward
        if isinstance(operation, Gemm | Attention)
    )
    return Totals(shared + routed, shared + routed * model.top_k // max(1, model.experts), 3 * forward_flops)


def _lower(model: Transformer, split: Split, spread: Spread, ends_together: bool) -> Lowered:
    table, body = _embedding(model, split), []
    for window, has_experts, count in _runs(model, split.seq_len):
        mlp = moe_layers(model, split, spread) if has_experts else (mlp_layer(model, split),)
        body.append(((attention_layer(model, split, window), *mlp), count))
    copies_table = (model.tied_embeddings or model.mtp_layers > 0) and not ends_together
    last: Block = (_head(model, split, own_weight=not (model.tied_embeddings and ends_together)),)
    for depth in range(model.mtp_layers):
        own_table = copies_table and not model.tied_embeddings and depth == 0
        last += (
            _prediction_input(model, split, own_table),
            *body[-1][0],
            _head(model, split, own_weight=False),
        )
    return Lowered(
        first=(table,),
        body=tuple(body),
        last=last,
        boundary_bytes=residual_bytes(model, split),
        copies=ALONE if split.two_d else split.context,
        tied_params=table.largest_weight if copies_table else 0,
    )


@lru_cache(maxsize=64)
def _runs(model: Transformer, seq_len: int) -> list[tuple[int | None, bool, int]]:
    """Return each run of like blocks: its window, whether it has experts, and its length."""
    windows = (model.window_of(layer) for layer in range(model.layers))
    blocks = (
        (window if window and window < seq_len else None, layer >= model.layers - model.moe_layers)
        for layer, window in enumerate(windows)
    )
    return [(*block, len(list(run))) for block, run in groupby(blocks)]


@lru_cache(maxsize=4096)
def _prediction_input(model: Transformer, split: Split, own_table: bool) -> Layer:
    """Return what feeds a multi-token-prediction block (arXiv 2412.19437): the next token's embedding and the
    last state, each normed, and projected together."""
    table = _embedding(model, split)
    merge = first_linear(split, 2 * model.hidden, model.hidden // split.kp2)
    return (
        (table if own_table else replace(table, params=0)) + norm(model, split) + norm(model, split) + merge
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
    """Return the last norm, the logits in 16 bits, and the cross-entropy."""
    vocab = _vocab_share(model, split)
    framework = split.framework
    logits = split.tokens * vocab * (1 if framework.split_loss else split.kp2)
    projection = first_linear(split._replace(dtype="bf16"), model.hidden, vocab)
    half = Stream(logits * framework.time.logit_bytes / 2, LOSS_LAUNCHES)
    sums = 3 * exchange("all_reduce", 2 * split.tokens, split.tensor)
    loss = Layer(
        (half, *sums) if framework.split_loss else (*exchange("all_gather", logits, split.tensor), half),
        (half._replace(launches=LOSS_LAUNCHES // 2),),
        saved_bytes=logits * ACTIVATION_BYTES,
        scratch_bytes=logits * framework.memory.logit_bytes,
    )
    return norm(model, split) + (projection if own_weight else replace(projection, params=0)) + loss
