"""DeepSeek's sparse attention (arXiv 2512.02556): latent attention over the keys that an indexer picks.

As in Megatron, the matrix that widens keys and values is absorbed into the queries and the output. That costs
the same products, and leaves one latent key for all heads to share, which is also the value.
"""

from dataclasses import replace
from math import ceil

from simlib.compute import kernel_flops
from simlib.spec.errors import InputError
from simlib.spec.operations import Attention, Stream
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Saved, weights
from simlib.workloads.linear import plain_linear
from simlib.workloads.mixers.attention import FullAttention, latent_projection, output_projection
from simlib.workloads.split import Split, exchange, pointwise

LEAST_HEADS = 64  # each query has its own keys, so its heads alone must fill the rows of a tile (FlashMLA)
INDEX_BYTES = 4  # of a key's position, and of its score


class SparseAttention(FullAttention):
    """Each token attends to the ``model.index_top_k`` earlier ones that its indexer scores highest."""

    def check(self, model: Transformer) -> None:
        super().check(model)
        if not model.latent_kv_rank:
            raise InputError("model.mixers lists sparse_attention, which is latent: set model.latent_kv_rank")
        if model.qk_norm or model.attention_gate or model.attention_sinks:
            raise InputError("sparse_attention excludes model.qk_norm, .attention_gate and .attention_sinks")

    def layer(self, model: Transformer, split: Split) -> Layer:
        return (
            latent_projection(model, split, _rank(model))
            + _index_projections(model, split)
            + _selection(model, split)
            + _attention(model, split)
            + output_projection(model, split)
        )

    def overcounted_flops(self, model: Transformer, split: Split) -> float:
        """Padded heads do not count. The indexer has no input gradient, and learns only from picked keys."""
        scores, matrices = _index_scores(model, split), _index_projections(model, split).matrices
        return (
            3 * kernel_flops(_sparse_kernel(model, split, max(0, LEAST_HEADS - model.heads)))
            + 2 * (kernel_flops(scores) - kernel_flops(scores._replace(window=model.index_top_k)))
            + sum(kernel_flops(matrix.product) for matrix in matrices)
        )


def _rank(model: Transformer) -> int:
    assert model.latent_kv_rank, "the mixer's check has passed"
    return model.latent_kv_rank


def _index_projections(model: Transformer, split: Split) -> Layer:
    """Return the indexer's queries, its normed key and its heads' weights, which every kp2 rank makes whole.

    Its inputs are detached, so no gradient flows back through it. Attention's own projections have saved
    them, unless sequence parallelism makes the indexer gather a copy.
    """
    heads, dim, tokens = model.index_heads, model.index_head_dim, split.tokens
    both = plain_linear(split, tokens, model.latent_q_rank or model.hidden, heads * dim)
    both += plain_linear(split, tokens, model.hidden, dim + heads, parts=2)
    inputs = tokens * (model.hidden + (model.latent_q_rank or 0))
    gather = exchange("all_gather", inputs, split.tensor) if split.sequence_parallel else ()
    both = replace(both, forward=gather + both.forward, input_grad=(), saved=both.saved if gather else ())
    size_bytes = tokens * (heads + 1) * dim * ACTIVATION_BYTES
    rotation = pointwise(4 * size_bytes, 4, Saved("indexer's queries and keys", size_bytes))
    return both + rotation + weights(2 * dim)


def _selection(model: Transformer, split: Split) -> Layer:
    """Return the scoring of every earlier key, in 16 bits, and the choice of the best.

    The indexer has a loss of its own: the distance of its scores from attention's, over the picked keys. That
    needs attention's scores once more. A Ulysses group shares its choices, since it shares its queries.
    """
    scores = _index_scores(model, split)
    visible = min(split.document_len or split.seq_len, split.seq_len)
    top_k = Stream(2 * INDEX_BYTES * split.tokens * visible / 2)
    picked_bytes = INDEX_BYTES * split.tokens * split.ulysses_degree * min(model.index_top_k, split.seq_len)
    keys = split.tokens * split.kp1 * model.index_head_dim
    return Layer(
        (
            *exchange("all_gather", keys, split.context),
            scores,
            top_k,
            *exchange("all_gather", picked_bytes / ACTIVATION_BYTES, split.ulysses),
        ),
        (
            _sparse_kernel(model, split, _padded_heads(model, split))._replace(v_dim=0),
            *exchange("all_reduce", picked_bytes / ACTIVATION_BYTES, split.tensor),
            scores._replace(window=model.index_top_k, backward=True),
            *exchange("reduce_scatter", keys, split.context),
        ),
        saved=(Saved("picked keys", picked_bytes),),
    )


def _attention(model: Transformer, split: Split) -> Layer:
    """Return attention over the picked keys. Any key may be picked, so each rank gathers them all."""
    rank, head_tokens = _rank(model), split.tokens * model.heads // split.kp2
    key_dim = rank + model.latent_rope_dim
    queries, keys, output = head_tokens * key_dim, split.tokens * split.kp1 * key_dim, head_tokens * rank
    unabsorbed = head_tokens * (model.qk_dim - model.latent_rope_dim)
    kernel = _sparse_kernel(model, split, _padded_heads(model, split))
    before, after = (exchange("all_to_all", elements, split.ulysses) for elements in (queries, output))
    inputs = Saved("queries, keys and values", (unabsorbed + queries + keys) * ACTIVATION_BYTES, ("latent",))
    return pointwise(2 * queries * ACTIVATION_BYTES, launches=2, saves=inputs) + Layer(
        (*exchange("all_gather", keys, split.context), *before, kernel, *after),
        (*after, kernel._replace(backward=True), *before, *exchange("reduce_scatter", keys, split.context)),
        saved=(Saved("attention output", output * ACTIVATION_BYTES * (2 if after else 1)),),
    )


def _padded_heads(model: Transformer, split: Split) -> int:
    """Return the heads over the whole sequence that are as much work as a rank's share of the queries."""
    heads = model.heads // (split.kp2 * split.ulysses_degree)
    return ceil(max(heads, LEAST_HEADS) / split.ring.size)


def _sparse_kernel(model: Transformer, split: Split, heads: int) -> Attention:
    """A query that picks so many keys does the work of one with a window of that size."""
    rank = _rank(model)
    return _one_key(split, heads, rank + model.latent_rope_dim, rank)._replace(window=model.index_top_k)


def _index_scores(model: Transformer, split: Split) -> Attention:
    return _one_key(split, ceil(model.index_heads / split.kp1), model.index_head_dim, 0)


def _one_key(split: Split, heads: int, qk_dim: int, v_dim: int) -> Attention:
    return Attention(
        split.micro_batch, split.seq_len, heads, 1, qk_dim, v_dim, document_len=split.document_len
    )
