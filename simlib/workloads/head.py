"""A transformer's output head: the last norm, the projection onto the vocabulary, and the cross-entropy."""

from dataclasses import replace
from functools import lru_cache
from math import ceil
from typing import Any

from simlib.spec.operations import Gemm, Operation, Overlap, Stream
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Saved
from simlib.workloads.linear import column_parallel_linear
from simlib.workloads.residual import norm
from simlib.workloads.split import Split, exchange

LOSS_LAUNCHES = 8  # cast, maximum, subtract, pick the target, exponent, sum, logarithm, divide
MAX_CHUNKS = 512  # bounds the operations to price; no real vocabulary is this many times its model's width


def vocab_share(model: Transformer, split: Split) -> int:
    """Return the rows of the embedding table on one tensor-parallel rank, padded as the framework pads."""
    multiple = split.framework.vocab_multiple
    return ceil(model.vocab / (split.kp2 * multiple)) * multiple


@lru_cache(maxsize=4096)
def head_layer(model: Transformer, split: Split, own_weight: bool) -> Layer:
    """Return the last norm, the logits in 16 bits, and the cross-entropy.

    A chunked loss follows Liger's fused linear cross-entropy. It takes one chunk's gradients while it has
    that chunk's logits, so it neither keeps nor recomputes any. It keeps the input's gradient in place of the
    input, at the same size. Each product is still booked with the pass that it belongs to.
    """
    vocab = vocab_share(model, split)
    width = vocab * (1 if split.framework.split_loss else split.kp2)
    projection = column_parallel_linear(split._replace(dtype="bf16"), model.hidden, vocab)
    if split.framework.chunked_loss:
        chunks = _chunk_count(split.tokens, width, model.hidden)
        projection = _chunked_projection(projection, chunks)
        one = _cross_entropy(split, ceil(split.tokens / chunks), width)
        chunk_bytes = one.saved_bytes + one.loss_bytes
        loss = Layer(chunks * one.forward, chunks * one.input_grad, scratch_bytes=chunk_bytes)
    else:
        loss = _cross_entropy(split, split.tokens, width)
    return norm(model, split) + (projection if own_weight else projection.borrowing_weights()) + loss


def _cross_entropy(split: Split, tokens: int, width: int) -> Layer:
    """Return the loss of some tokens, each of which has ``width`` logits on the device."""
    framework, memory, logits = split.framework, split.framework.memory, tokens * width
    half = Stream(logits * framework.time.logit_bytes / 2, LOSS_LAUNCHES)
    sums = 3 * exchange("all_reduce", 2 * tokens, split.tensor)
    return Layer(
        (half, *sums) if framework.split_loss else (*exchange("all_gather", logits, split.tensor), half),
        (half._replace(launches=LOSS_LAUNCHES // 2),),
        saved=(Saved("logits", logits * memory.loss_saved_bytes),),
        loss_bytes=logits * max(0.0, memory.loss_peak_bytes - memory.loss_saved_bytes),
    )


def _chunk_count(tokens: int, width: int, hidden: int) -> int:
    """Return Liger's count: a chunk is a power of two of tokens, whose logits are about the input's size.

    >>> _chunk_count(tokens=16384, width=32000, hidden=4096)
    8
    """
    least_tokens = ceil(tokens / min(ceil(width / hidden), MAX_CHUNKS))
    return ceil(tokens / (1 << (least_tokens - 1).bit_length()))


def _chunked_projection(projection: Layer, chunks: int) -> Layer:
    """Return a linear layer that takes its tokens in chunks.

    Every chunk reads the weight again. The chunks add their weight gradients up in one 16-bit buffer, which
    each but the first must read. That buffer is the temporary gradient that any linear layer has.
    """
    elements = sum(group.largest for group in projection.parameters)
    read_back = Stream((chunks - 1) * elements * ACTIVATION_BYTES, launches=0)
    return replace(
        projection,
        forward=_in_chunks(projection.forward, chunks, "m"),
        input_grad=_in_chunks(projection.input_grad, chunks, "m"),
        weight_grad=projection.weight_grad and (*_in_chunks(projection.weight_grad, chunks, "k"), read_back),
    )


def _in_chunks(operations: tuple[Operation, ...], chunks: int, token_axis: str) -> tuple[Any, ...]:
    """Return the operations with each GEMM cut along its tokens. The collectives stay whole."""
    cut: list[Operation] = []
    for operation in operations:
        if isinstance(operation, Gemm):
            size: dict[str, Any] = {token_axis: ceil(getattr(operation, token_axis) / chunks)}
            cut += chunks * [operation._replace(**size)]
        elif isinstance(operation, Overlap):
            cut.append(operation._replace(kernels=_in_chunks(operation.kernels, chunks, token_axis)))
        else:
            cut.append(operation)
    return tuple(cut)
