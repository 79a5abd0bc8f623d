"""A decoder-only transformer: embedding, blocks of a mixer and a feed-forward part, and the output head."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache

from simlib.compute import kernel_flops
from simlib.spec.framework import Framework
from simlib.spec.job import Job, Train
from simlib.spec.mixers import mixer_named
from simlib.spec.operations import Attention, Gemm, Stream
from simlib.spec.transformer import LayerKind, Transformer
from simlib.workloads.head import head_layer, vocab_share
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Layers, Lowered, ParameterGroup, Totals
from simlib.workloads.linear import column_parallel_linear
from simlib.workloads.mlp import mlp_layer
from simlib.workloads.moe import ExpertLayout, moe_layers
from simlib.workloads.residual import input_norm, norm, residual_add, residual_bytes
from simlib.workloads.split import Split, exchange

MODEL = Transformer


def lower(model: Transformer, job: Job, ends_together: bool) -> Lowered:
    experts = ExpertLayout.of(job) if model.experts else ExpertLayout()
    return _lower(model, Split.of(job), experts, ends_together)


def totals(model: Transformer, train: Train, framework: Framework) -> Totals:
    """Count on the unsplit model, with no padding and causal attention halved.

    Prediction layers count towards the FLOPs, and not towards the parameters.
    """
    split = Split(
        replace(framework, vocab_multiple=1, flash_attention=True, chunked_loss=False), "bf16", train.seq_len
    )
    split = split._replace(document_len=train.document_len)
    trained, kept = (
        _lower(each, split, ExpertLayout(), True).layers() for each in (model, replace(model, mtp_layers=0))
    )
    groups = [group for layer in kept for group in layer.parameters]
    params = int(sum(group.params for group in groups))
    routed = int(sum(group.params for group in groups if group.replicas == "expert"))
    forward_flops = sum(
        kernel_flops(operation)
        for layer in trained
        for operation in layer.forward
        if isinstance(operation, Gemm | Attention)
    )
    active_params = params - routed + routed * model.top_k // max(1, model.experts)
    matrices = tuple(matrix for layer in trained for matrix in layer.matrices)
    pattern = model.pattern()
    mixers = Counter(kind.mixer for kind in pattern + pattern[-1:] * model.mtp_layers)
    excess = sum(
        mixers[name] * mixer_named(name).overcounted_flops(model, split) for name in model.mixer_names
    )
    return Totals(params, active_params, 3 * forward_flops - excess, matrices)


def _lower(model: Transformer, split: Split, experts: ExpertLayout, ends_together: bool) -> Lowered:
    kinds, pattern = _kinds(model, split.seq_len)
    table, body = _embedding(model, split), tuple(_block(model, split, experts, kind) for kind in kinds)
    copies_table = (model.tied_embeddings or model.mtp_layers > 0) and not ends_together
    last: Layers = (head_layer(model, split, own_weight=not (model.tied_embeddings and ends_together)),)
    for depth in range(model.mtp_layers):
        own_table = copies_table and not model.tied_embeddings and depth == 0
        last += (
            _prediction_input(model, split, own_table),
            *body[pattern[-1]],
            head_layer(model, split, own_weight=False),
        )
    return Lowered(
        first=(table,),
        body=body,
        pattern=pattern,
        last=last,
        boundary_bytes=residual_bytes(model, split),
        tied_params=table.parameters[0].largest if copies_table else 0,
    )


@lru_cache(maxsize=64)
def _kinds(model: Transformer, seq_len: int) -> tuple[tuple[LayerKind, ...], tuple[int, ...]]:
    """Return the different kinds of layer, and each layer's index among them."""
    pattern = model.pattern()
    if (model.sliding_window or 0) >= seq_len:  # such a window hides nothing
        pattern = tuple(kind._replace(mixer=kind.mixer.replace("sliding_", "")) for kind in pattern)
    kinds = tuple(dict.fromkeys(pattern))
    return kinds, tuple(map(kinds.index, pattern))


def _block(model: Transformer, split: Split, experts: ExpertLayout, kind: LayerKind) -> Layers:
    mixer = () if kind.mixer == "none" else (_mixer_layer(model, split, kind.mixer),)
    if kind.feed_forward == "experts":
        return (*mixer, *moe_layers(model, split, experts))
    return (*mixer, mlp_layer(model, split)) if kind.feed_forward == "dense" else mixer


@lru_cache(maxsize=4096)
def _mixer_layer(model: Transformer, split: Split, name: str) -> Layer:
    mixer: Layer = mixer_named(name).layer(model, split)
    return input_norm(model, split) + mixer.with_role("mixer") + residual_add(model, split)


@lru_cache(maxsize=4096)
def _prediction_input(model: Transformer, split: Split, own_table: bool) -> Layer:
    """Return what feeds a multi-token-prediction block (arXiv 2412.19437): the next token's embedding and the
    last state, each normed, and projected together."""
    table = _embedding(model, split)
    merge = column_parallel_linear(split, 2 * model.hidden, model.hidden // split.kp2)
    return (
        (table if own_table else table.borrowing_weights()) + norm(model, split) + norm(model, split) + merge
    )


@lru_cache(maxsize=4096)
def _embedding(model: Transformer, split: Split) -> Layer:
    """Return the lookup in a table split by vocabulary. Its gradient is a dense, zeroed table."""
    elements, group = split.tokens * model.hidden, split.tensor
    table = vocab_share(model, split) * model.hidden // (split.kp1 if split.two_d else 1)
    lookup = Stream(2 * elements * ACTIVATION_BYTES, launches=2)
    clear_and_add = Stream(table * (ACTIVATION_BYTES + split.framework.time.accumulate_bytes))
    return Layer(
        (lookup, *exchange("reduce_scatter" if split.sequence_parallel else "all_reduce", elements, group)),
        exchange("all_gather", elements, group) if split.sequence_parallel else (),
        (lookup, clear_and_add),
        parameters=(ParameterGroup(table + model.learned_positions * model.hidden, largest=table),),
    )
