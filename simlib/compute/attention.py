"""Fused attention, in which each block of queries walks over the keys that it sees."""

from math import ceil

from simlib.compute.stream import roofline_s, traffic_time_s
from simlib.spec.fields import DTYPE_BYTES
from simlib.spec.hardware import Hardware
from simlib.spec.operations import Attention

BLOCK_QUERIES = 128
BACKWARD_FLOPS = 2.5  # five matrix products against the forward pass's two (Dao, 2023)
BACKWARD_TRAFFIC = 2  # each tensor, and its gradient


def attention_flops(attention: Attention) -> float:
    """Count as FlashAttention's benchmark does: a causal mask halves the square."""
    scores = attention.batch * attention.heads * attention.seq_len * _mean_keys(attention)
    return 2 * scores * (attention.qk_dim + attention.v_dim) * (BACKWARD_FLOPS if attention.backward else 1)


def attention_time_s(attention: Attention, hardware: Hardware) -> float:
    """Return the launch plus the roofline of the blocks' work and one pass over Q, K, V and O.

    The blocks (FlashAttention-2, Dao, 2023) share the compute units evenly, but for a tail in which
    the longest ones finish. Grouped queries save memory traffic, and no arithmetic.
    """
    batch, seq_len, heads, kv_heads, qk_dim, v_dim, _, backward, *_ = attention
    constants = hardware.attention
    blocks = batch * heads * ceil(seq_len / BLOCK_QUERIES)
    keys = blocks * (_mean_keys(attention) + constants.block_overhead_keys)
    keys += constants.tail_blocks * hardware.compute_units * _most_keys(attention)
    flops = 2 * BLOCK_QUERIES * keys * (qk_dim + v_dim + constants.softmax_dims)
    head_bytes = DTYPE_BYTES["bf16"] * batch * seq_len * (qk_dim + v_dim)
    moved_bytes = (heads + kv_heads) * head_bytes
    exposed_s = traffic_time_s(constants.kv_passes * kv_heads * head_bytes, hardware)
    efficiency = constants.efficiency
    if backward:
        flops *= BACKWARD_FLOPS
        moved_bytes *= BACKWARD_TRAFFIC
        efficiency = constants.backward_efficiency
    math_s = flops / (hardware.peak_tflops * 1e12 * efficiency)
    return constants.launch_us * 1e-6 + exposed_s + roofline_s(math_s, moved_bytes, hardware)


def _document_len(attention: Attention) -> int:
    return min(attention.document_len or attention.seq_len, attention.seq_len)


def _most_keys(attention: Attention) -> int:
    """Return how many keys a document's last query sees."""
    return min(attention.window or attention.seq_len, _document_len(attention))


def _mean_keys(attention: Attention) -> float:
    """Return the mean over the queries: a causal mask cuts a triangle from the start of each document."""
    keys = _most_keys(attention)
    return keys - keys * keys / (2 * _document_len(attention)) if attention.causal else keys
