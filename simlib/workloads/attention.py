"""A transformer's attention layer."""

from functools import lru_cache
from math import ceil

from simlib.spec.operations import Attention, Gemm, Kernel, Overlap, Stream
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer
from simlib.workloads.residual import norm, residual_add
from simlib.workloads.split import Split, exchange, first_linear, plain_linear, pointwise, second_linear


@lru_cache(maxsize=4096)
def attention_layer(model: Transformer, split: Split, window: int | None) -> Layer:
    """Return norm, QKV projection, attention, output projection and residual add."""
    heads = model.heads // split.kp2
    kv_heads = ceil(model.query_groups / split.kp2)
    qkv_width = heads * model.qk_dim + kv_heads * (model.qk_dim + model.v_dim)
    qkv_bytes = split.tokens * qkv_width * ACTIVATION_BYTES
    if model.latent_kv_rank:
        projection = _latent_projection(model, split, model.latent_kv_rank, qkv_bytes)
    else:
        projection = first_linear(split, model.hidden, qkv_width, model.qkv_bias)
        projection = projection.redone(qkv_bytes, "first_linear" in split.framework.selective)
    if model.qk_norm:
        qk_bytes = split.tokens * (heads + kv_heads) * model.qk_dim * ACTIVATION_BYTES
        projection += pointwise(2 * qk_bytes, launches=2, saved_bytes=qk_bytes) + Layer(
            params=2 * model.qk_dim
        )
    has_bias = model.linear_bias if model.attention_bias is None else model.attention_bias
    # Rotating queries and keys, or else splitting and transposing them, reads and writes each once.
    return (
        norm(model, split)
        + projection
        + pointwise(2 * qkv_bytes, launches=2, saved_bytes=qkv_bytes)
        + _core(model, split, heads, kv_heads, window)
        + Layer(params=heads * model.attention_sinks)
        + second_linear(split, heads * model.v_dim, model.hidden, has_bias)
        + residual_add(model, split)
    )


def _latent_projection(model: Transformer, split: Split, kv_rank: int, qkv_bytes: float) -> Layer:
    """Return latent attention's projections (arXiv 2405.04434). Every rank holds the narrowing ones whole."""
    heads, q_rank, tokens = model.heads // split.kp2, model.latent_q_rank or 0, split.residual_tokens
    latent_bytes = tokens * (q_rank + kv_rank) * ACTIVATION_BYTES
    down = plain_linear(split, tokens, model.hidden, q_rank + kv_rank + model.latent_rope_dim)
    norms = pointwise(2 * latent_bytes, launches=2, saved_bytes=latent_bytes) + Layer(params=q_rank + kv_rank)
    up = first_linear(split, q_rank or model.hidden, heads * model.qk_dim)
    up += first_linear(split, kv_rank, heads * (model.qk_dim - model.latent_rope_dim + model.v_dim))
    return down + norms + up.redone(qkv_bytes, "latent" in split.framework.selective)


def _core(model: Transformer, split: Split, heads: int, kv_heads: int, window: int | None) -> Layer:
    """Return attention proper, over a sequence that kp1 ranks share.

    Ulysses (arXiv 2309.14509) trades the split of the sequence for one of the heads, by an all-to-all
    on each side. A ring (arXiv 2310.01889) passes keys and values on beside each of its kp1 equal steps.
    """
    ranks, group = split.kp1, split.context
    if ranks == 1 or split.ulysses:
        kv_heads = ceil(kv_heads / ranks)
        forward, backward, score_bytes = _kernels(
            model, split, split.seq_len, heads // ranks, kv_heads, window
        )
        output = split.tokens * heads * model.v_dim
        qkv = split.tokens * (heads * model.qk_dim + kv_heads * ranks * (model.qk_dim + model.v_dim))
        before, after = exchange("all_to_all", qkv, group), exchange("all_to_all", output, group)
        regrouped_bytes = output * ACTIVATION_BYTES if ranks > 1 else 0
        core = Layer(
            before + forward + after, after + backward + before, saved_bytes=score_bytes + regrouped_bytes
        )
    else:
        step_window = window and ceil(window / ranks)
        forward, backward, score_bytes = _kernels(
            model, split, split.seq_len // ranks, heads, kv_heads, step_window
        )
        score_bytes *= ranks
        kv = split.tokens * kv_heads * (model.qk_dim + model.v_dim)
        merge = Stream(3 * split.tokens * heads * model.v_dim * ACTIVATION_BYTES)
        core = Layer(
            (*forward, Overlap((*forward, merge), exchange("send_recv", kv, group), repeats=ranks - 1)),
            (*backward, Overlap((*backward, merge), exchange("send_recv", 2 * kv, group), repeats=ranks - 1)),
            saved_bytes=score_bytes,
        )
    return core.redone(score_bytes, score_bytes > 0 and "attention" in split.framework.selective)


def _kernels(
    model: Transformer, split: Split, seq_len: int, heads: int, kv_heads: int, window: int | None
) -> tuple[tuple[Kernel, ...], tuple[Kernel, ...], float]:
    """Return the forward kernels, the backward kernels, and the bytes of scores that they save.

    Without flash attention the whole square of scores is computed and kept: 2 bytes each for the
    softmax, and 3 more for dropout's mask and output (arXiv 2205.05198, section 4.1).
    """
    if split.framework.flash_attention:
        fused = Attention(
            split.micro_batch, seq_len, heads, kv_heads, model.qk_dim, model.v_dim, window=window
        )
        return (fused,), (fused._replace(backward=True),), 0.0
    batch = split.micro_batch * heads
    scores = batch * seq_len**2
    to_scores = Gemm(seq_len, seq_len, model.qk_dim, batch=batch)
    from_scores = Gemm(seq_len, model.v_dim, seq_len, batch=batch)
    softmax = Stream(scores * split.framework.time.score_bytes, launches=2)
    forward = (to_scores, softmax, from_scores)
    backward = (to_scores, from_scores, Stream(1.5 * softmax.moved_bytes, 2), from_scores, from_scores)
    return forward, backward, scores * (5 if model.dropout else 2)
