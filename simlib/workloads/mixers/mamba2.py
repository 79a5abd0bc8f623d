"""Mamba-2 (arXiv 2405.21060), the state-space mixer of Nemotron-H.

The kernels are those of mamba-ssm's fused training path, and the split is Megatron's.
"""

from math import ceil

from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.mixers import Mixer
from simlib.spec.model import Fault
from simlib.spec.operations import Gemm, Stream
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import Layer, Saved, weights
from simlib.workloads.linear import column_parallel_linear, row_parallel_linear
from simlib.workloads.mixers.scan import chunked_scan, chunks, gated_norm, regroup, sequence_bytes
from simlib.workloads.split import Split


def mamba_heads(model: Transformer) -> int:
    return model.mamba_heads or 2 * model.hidden // model.mamba_head_dim


class Mamba2(Mixer):
    """Each head keeps a matrix of state. The heads of a group share the vectors that write and read it."""

    has_kv_heads = False

    def check(self, model: Transformer) -> None:
        if model.mamba_heads is None and 2 * model.hidden % model.mamba_head_dim:
            raise InputError(
                f"model.mamba_head_dim={model.mamba_head_dim} must divide twice model.hidden={model.hidden}, "
                "or set model.mamba_heads"
            )
        if mamba_heads(model) % model.mamba_groups:
            raise InputError(
                f"model.mamba_groups={model.mamba_groups} must divide the {mamba_heads(model)} mamba_heads"
            )

    def shape_fault(self, model: Transformer, job: Job) -> Fault | None:
        """Tensor parallelism splits the groups. Context parallelism may go further, and copy them."""
        kp1, kp2 = job.parallelism.kp1, job.parallelism.kp2
        heads, groups, both = mamba_heads(model), model.mamba_groups, f"kp1·kp2 = {kp1}·{kp2}"
        if groups % kp2:
            return Fault(f"kp2={kp2} does not divide the {groups} mamba_groups", ("kp2",))
        if heads % (kp1 * kp2):
            return Fault(f"{both} does not divide the {heads} mamba_heads", ("kp1", "kp2"))
        if groups % (kp1 * kp2) and kp1 * kp2 % groups:
            return Fault(f"{both} is no divisor or multiple of the {groups} mamba_groups", ("kp1", "kp2"))
        return None

    def layer(self, model: Transformer, split: Split) -> Layer:
        """Return the projections, with the convolution, the scan and the gated norm between them.

        One matrix makes the gate, the values, B, C and each head's step size.
        """
        heads, groups = mamba_heads(model) // split.kp2, model.mamba_groups // split.kp2
        own_heads, own_groups = heads // split.kp1, ceil(groups / split.kp1)
        values, convolved, projected = _widths(model, heads, groups)
        own_values, _, own_projected = _widths(model, own_heads, own_groups)
        first = column_parallel_linear(split, model.hidden, projected) + regroup(split, own_projected)
        return (
            first.as_module("first_linear")
            + Layer(saved=(Saved("projections", sequence_bytes(split, own_projected), ("first_linear",)),))
            + _scan(model, split, own_heads, own_groups)
            + regroup(split, own_values)
            + gated_norm(split, own_values)
            + weights(convolved * (model.conv_kernel + 1) + 3 * heads + values)
            + row_parallel_linear(split, values, model.hidden)
        )


def _widths(model: Transformer, heads: int, groups: int) -> tuple[int, int, int]:
    """Return the channels of the values, of the convolution and of the whole projection."""
    values = heads * model.mamba_head_dim
    convolved = values + 2 * groups * model.mamba_state_dim
    return values, convolved, values + convolved + heads


def _scan(model: Transformer, split: Split, heads: int, groups: int) -> Layer:
    """Return the convolution and the state-space dual algorithm. Neither saves anything of its own.

    Each chunk's tokens make a state, in 32 bits, and a pass over the chunks carries those forward. A token's
    output is what it reads from the state before its chunk, plus masked attention within the chunk.
    """
    width, state, chunk = model.mamba_head_dim, model.mamba_state_dim, model.mamba_chunk
    count = chunks(split, chunk)
    convolved_bytes = sequence_bytes(split, _widths(model, heads, groups)[1])
    state_bytes = sequence_bytes(split, heads * width * state / chunk)
    states = (
        Stream(2 * convolved_bytes, launches=2),
        Gemm(width, state, chunk, batch=count * heads),
        Stream(4 * state_bytes),
        Gemm(chunk, chunk, state, batch=count * groups),
    )
    outputs = (Gemm(chunk, width, state, batch=count * heads), Gemm(chunk, width, chunk, batch=count * heads))
    return chunked_scan(states, outputs) + Layer(scratch_bytes=convolved_bytes + 4 * state_bytes)
