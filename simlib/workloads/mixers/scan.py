"""What the recurrent mixers share: a short convolution, a scan in chunks, and a gated norm.

A scan needs each head's whole sequence. So the kp1 ranks trade their split of the sequence for one of the
heads, by an all-to-all on each side, whatever ``cp_algo`` the attention layers use. Packed documents only
reset the state, and change no cost.
"""

from math import ceil

from simlib.spec.operations import Gemm, Stream
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Saved
from simlib.workloads.split import Split, exchange, pointwise


def chunks(split: Split, chunk_len: int) -> int:
    """Return the chunks of one head in a micro-batch. The last of each sequence is padded."""
    return split.micro_batch * ceil(split.seq_len / chunk_len)


def sequence_bytes(split: Split, width: float) -> float:
    """Return the size of a tensor that has ``width`` elements for every token of the whole micro-batch."""
    return split.micro_batch * split.seq_len * width * ACTIVATION_BYTES


def regroup(split: Split, width: int) -> Layer:
    """Return the all-to-all between tokens and heads, after or before which a rank has ``width`` channels.

    A copy puts the tokens back in order, since ranks hold them in the zigzag that balances a ring.
    """
    if split.kp1 == 1:
        return Layer()
    size_bytes = sequence_bytes(split, width)
    trade = exchange("all_to_all", size_bytes / ACTIVATION_BYTES, split.context)
    return Layer((*trade, Stream(2 * size_bytes)), (Stream(2 * size_bytes), *trade))


def chunked_scan(states: tuple[Gemm | Stream, ...], outputs: tuple[Gemm | Stream, ...]) -> Layer:
    """Return a scan whose kernels first find the state at the start of each chunk, and then the outputs.

    The states are too large to save, so the backward pass finds them again before it takes the gradients.
    """
    forward = states + outputs
    return Layer(forward, states + tuple(each for kernel in forward[::-1] for each in _gradients(kernel)))


def _gradients(kernel: Gemm | Stream) -> tuple[Gemm | Stream, ...]:
    if isinstance(kernel, Stream):
        return (kernel._replace(moved_bytes=2 * kernel.moved_bytes),)
    return kernel._replace(n=kernel.k, k=kernel.n), kernel._replace(m=kernel.k, k=kernel.m)


def gated_norm(split: Split, width: int) -> Layer:
    """Return the norm of the scan's output under its gate. The gate is saved with the projection's output."""
    size_bytes = sequence_bytes(split, width)
    return pointwise(3 * size_bytes, saves=Saved("scan output", size_bytes))
