"""Softmax attention: multi-head, grouped-query or latent, over all earlier tokens or a sliding window."""

from math import ceil

from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.mixers import Mixer
from simlib.spec.model import Fault
from simlib.spec.operations import Attention, Gemm, Kernel, Overlap, Stream
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Saved, weights
from simlib.workloads.linear import column_parallel_linear, plain_linear, row_parallel_linear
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
        layout, seq_len = job.parallelism, job.train.seq_len
        kp1, kp2 = layout.kp1, layout.kp2
        if kp1 > 1 and layout.cp_algo == "ring" and seq_len % (2 * kp1):
            return Fault(f"2·kp1 = {2 * kp1} does not divide seq_len={seq_len}, as a ring needs", ("kp1",))
        if layout.cp_algo == "ulysses" and model.heads % (kp1 * kp2):
            return Fault(
                f"kp1·kp2 = {kp1}·{kp2} does not divide the {model.heads} heads, as ulysses needs",
                ("kp1", "kp2"),
            )
        return None

    def layer(self, model: Transformer, split: Split) -> Layer:
        """Return the QKV projection, the rotary embedding, attention itself and the output projection."""
        heads = model.heads // split.kp2
        kv_heads = ceil(model.query_groups / split.kp2)
        qkv_width = heads * model.qk_dim + kv_heads * (model.qk_dim + model.v_dim)
        qkv_bytes = split.tokens * qkv_width * ACTIVATION_BYTES
        if model.latent_kv_rank:
            projection = _latent_projection(model, split, model.latent_kv_rank)
        else:
            projection = column_parallel_linear(split, model.hidden, qkv_width, model.qkv_bias)
            projection = projection.as_module("first_linear")
        if model.qk_norm:
            qk_bytes = split.tokens * (heads + kv_heads) * model.qk_dim * ACTIVATION_BYTES
            projection += pointwise(2 * qk_bytes, 2, Saved("norm input", qk_bytes)) + weights(
                2 * model.qk_dim
            )
        qkv = Saved(
            "queries, keys and values", qkv_bytes, ("latent" if model.latent_kv_rank else "first_linear",)
        )
        has_bias = model.linear_bias if model.attention_bias is None else model.attention_bias
        # Rotating queries and keys, or else splitting and transposing them, reads and writes each once.
        return (
            projection
            + pointwise(2 * qkv_bytes, launches=2, saves=qkv)
            + _core(model, split, heads, kv_heads, self.window(model))
            + weights(heads * model.attention_sinks)
            + row_parallel_linear(split, heads * model.v_dim, model.hidden, has_bias)
        )


class SlidingAttention(FullAttention):
    """Each token attends to the last ``model.sliding_window`` tokens."""

    def window(self, model: Transformer) -> int | None:
        return model.sliding_window

    def check(self, model: Transformer) -> None:
        super().check(model)
        if not model.sliding_window:
            raise InputError("model.mixers lists sliding_attention: set model.sliding_window")


def _latent_projection(model: Transformer, split: Split, kv_rank: int) -> Layer:
    """Return latent attention's projections (arXiv 2405.04434). Every rank holds the narrowing ones whole."""
    heads, q_rank, tokens = model.heads // split.kp2, model.latent_q_rank or 0, split.residual_tokens
    latent_bytes = tokens * (q_rank + kv_rank) * ACTIVATION_BYTES
    down = plain_linear(split, tokens, model.hidden, q_rank + kv_rank + model.latent_rope_dim)
    norms = pointwise(2 * latent_bytes, 2, Saved("norm input", latent_bytes)) + weights(q_rank + kv_rank)
    up = column_parallel_linear(split, q_rank or model.hidden, heads * model.qk_dim)
    up += column_parallel_linear(split, kv_rank, heads * (model.qk_dim - model.latent_rope_dim + model.v_dim))
    return down + norms + up.as_module("latent")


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
        regrouped = (Saved("attention output", output * ACTIVATION_BYTES),) if ranks > 1 else ()
        core = Layer(before + forward + after, after + backward + before, saved=regrouped)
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
        )
    if not score_bytes:  # flash attention keeps no scores, so recomputing it would free nothing
        return core
    return core.as_module("attention") + Layer(
        saved=(Saved("attention scores", score_bytes, ("attention",)),)
    )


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
