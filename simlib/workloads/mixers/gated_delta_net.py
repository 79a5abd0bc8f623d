"""Gated DeltaNet (arXiv 2412.06464), the linear attention of Qwen3-Next and Qwen3.5.

The kernels are those of flash-linear-attention, and the split is Megatron's.
"""

from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.mixers import Mixer
from simlib.spec.model import Fault
from simlib.spec.operations import Gemm, Stream
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import Layer, Saved, weights
from simlib.workloads.linear import column_parallel_linear, row_parallel_linear
from simlib.workloads.mixers.scan import chunked_scan, chunks, gated_norm, regroup, sequence_bytes
from simlib.workloads.split import Split, pointwise

CHUNK_LEN = 64  # fixed in the kernels


class GatedDeltaNet(Mixer):
    """Each value head keeps a matrix of state, which every token decays and then corrects."""

    has_kv_heads = False

    def check(self, model: Transformer) -> None:
        if model.linear_value_heads % model.linear_key_heads:
            raise InputError(
                f"model.linear_key_heads={model.linear_key_heads} must divide "
                f"model.linear_value_heads={model.linear_value_heads}"
            )

    def shape_fault(self, model: Transformer, job: Job) -> Fault | None:
        kp1, kp2, heads = job.parallelism.kp1, job.parallelism.kp2, model.linear_key_heads
        if heads % (kp1 * kp2):
            return Fault(
                f"kp1·kp2 = {kp1}·{kp2} does not divide the {heads} linear_key_heads", ("kp1", "kp2")
            )
        return None

    def layer(self, model: Transformer, split: Split) -> Layer:
        """Return the projections, with the convolution, the delta rule and the gated norm between them.

        One matrix makes the queries, keys, values and gate, and each head's decay and step size. It counts as
        the two projections that Qwen3-Next has for those.
        """
        heads = model.linear_value_heads // split.kp2
        values = heads * model.linear_value_dim
        convolved = 2 * model.linear_key_heads // split.kp2 * model.linear_key_dim + values
        projected = convolved + values + 2 * heads
        projected_bytes = sequence_bytes(split, projected // split.kp1)
        convolved_bytes = sequence_bytes(split, convolved // split.kp1)
        first = column_parallel_linear(split, model.hidden, projected, parts=2)
        last = gated_norm(split, values // split.kp1) + regroup(split, values // split.kp1)
        return (
            (first + regroup(split, projected // split.kp1)).as_module("first_linear")
            + pointwise(2 * convolved_bytes, saves=Saved("projections", projected_bytes, ("first_linear",)))
            + _delta_rule(model, split, heads // split.kp1)
            + last.as_module("gated_norm")
            + weights(convolved * model.conv_kernel + 2 * heads + model.linear_value_dim)
            + row_parallel_linear(split, values, model.hidden).freed_by("gated_norm")
        )


def _delta_rule(model: Transformer, split: Split, heads: int) -> Layer:
    """Return the chunked delta rule (arXiv 2406.06484) on so many value heads.

    Queries and keys are first normed and copied to each value head. Within a chunk, a triangular system turns
    the tokens' corrections into one update. Its inverse is saved, beside the queries, keys and values.
    """
    key, value, chunk = model.linear_key_dim, model.linear_value_dim, CHUNK_LEN
    batch = heads * chunks(split, chunk)
    qkv_bytes = sequence_bytes(split, heads * (2 * key + value))
    normed_bytes = sequence_bytes(split, heads * 2 * key) * model.linear_key_heads / model.linear_value_heads
    inverse_bytes = sequence_bytes(split, heads * chunk)
    to_scores, from_scores = Gemm(chunk, chunk, key, batch=batch), Gemm(chunk, value, chunk, batch=batch)
    read_state, write_state = Gemm(chunk, value, key, batch=batch), Gemm(key, value, chunk, batch=batch)
    solve = Stream(3 * inverse_bytes)  # reads 32 bits and writes 16
    corrections = Gemm(chunk, key + value, chunk, batch=batch)
    return (
        pointwise(2 * normed_bytes + 2 * qkv_bytes, launches=6, saves=Saved("normed keys", normed_bytes))
        + Layer((to_scores, solve), (to_scores, to_scores, from_scores, from_scores))
        + chunked_scan((corrections, read_state, write_state), (read_state, to_scores, from_scores))
        + Layer(
            saved=(Saved("queries, keys and values", qkv_bytes), Saved("chunk inverses", inverse_bytes)),
            scratch_bytes=2 * sequence_bytes(split, heads * key * value / chunk) + qkv_bytes,
        )
    )
