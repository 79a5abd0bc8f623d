"""The two ways to split a layer over kp1 x kp2 devices, and the linear layers that follow from them."""

from math import ceil
from typing import NamedTuple

from simlib.spec.fields import Dtype
from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.operations import (
    Collective,
    CollectiveKind,
    Exchange,
    Gemm,
    Group,
    Kernel,
    Operation,
    Overlap,
    Stream,
)
from simlib.workloads.layer import ACTIVATION_BYTES, Layer


class Split(NamedTuple):
    """All that a dense layer reads of a job, apart from the model."""

    framework: Framework
    dtype: Dtype
    seq_len: int
    micro_batch: int = 1
    kp1: int = 1
    kp2: int = 1
    two_d: bool = False
    sequence_parallel: bool = False
    ulysses: bool = False

    @classmethod
    def of(cls, job: Job) -> "Split":
        layout = job.parallelism
        two_d = layout.split == "CR"
        return cls(
            job.framework,
            job.train.dtype,
            job.train.seq_len,
            layout.micro_batch,
            layout.kp1,
            layout.kp2,
            two_d,
            two_d or layout.sequence_parallel,
            layout.cp_algo == "ulysses",
        )

    @property
    def tensor(self) -> Group:
        return Group("tensor", self.kp2)

    @property
    def context(self) -> Group:
        return Group("context", self.kp1, self.kp2)

    @property
    def tokens(self) -> int:
        """Tokens on a device between a layer's two matrices, where kp2 splits the width."""
        return self.micro_batch * self.seq_len // self.kp1

    @property
    def residual_tokens(self) -> int:
        """Tokens' worth of the whole residual stream on a device."""
        return ceil(self.tokens / self.kp2) if self.sequence_parallel else self.tokens


def exchange(kind: CollectiveKind, elements: float, group: Group) -> tuple[Exchange, ...]:
    """Return a collective of activations, or nothing on a group of one."""
    return (Exchange(Collective(kind, elements * ACTIVATION_BYTES), group),) if group.size > 1 else ()


def beside(kernel: Kernel, exchanges: tuple[Exchange, ...], pipelined: bool = False) -> tuple[Operation, ...]:
    return (Overlap((kernel,), exchanges, pipelined),) if exchanges else (kernel,)


def pointwise(moved_bytes: float, launches: int = 1, saved_bytes: float = 0.0) -> Layer:
    """Return memory-bound work. Its backward pass also reads gradients, and so moves twice as much."""
    return Layer(
        (Stream(moved_bytes, launches),), (Stream(2 * moved_bytes, launches),), saved_bytes=saved_bytes
    )


def first_linear(split: Split, k: int, n: int, bias: bool = False) -> Layer:
    """Return a matrix that widens the residual stream's ``k`` to ``n`` columns on each of the kp2 ranks."""
    if split.two_d:
        inner = Group("tensor", split.kp1, split.kp2)
        return gathered_linear(split, split.tokens * split.kp1, k // split.kp1, n, split.tensor, inner, bias)
    if split.sequence_parallel:
        return gathered_linear(split, split.tokens, k, n, split.tensor, ALONE, bias)
    return plain_linear(split, split.tokens, k, n, bias, after_input_grad=split.tensor)


def second_linear(split: Split, k: int, n: int, bias: bool = False) -> Layer:
    """Return a matrix that sums ``k`` columns from each of the kp2 ranks into the residual stream's ``n``."""
    if split.two_d:
        outer = Group("tensor", split.kp1, split.kp2)
        return gathered_linear(split, split.tokens * split.kp1, k, n // split.kp1, outer, split.tensor, bias)
    if split.sequence_parallel:
        return gathered_linear(split, split.tokens, k, n, ALONE, split.tensor, bias)
    summed = Layer(exchange("all_reduce", split.tokens * n, split.tensor))
    return plain_linear(split, split.tokens, k, n, bias) + summed


ALONE = Group("tensor", 1)


def plain_linear(
    split: Split, m: int, k: int, n: int, bias: bool = False, after_input_grad: Group = ALONE, batch: int = 1
) -> Layer:
    """Return ``batch`` products ``[m,k] x [k,n]`` whose whole input is on the device.

    Megatron's column-parallel layer (arXiv 1909.08053) all-reduces its input gradient beside a GEMM.
    """
    forward, input_grad, weight_grad = linear_gemms(split, m, k, n, batch)
    return Layer(
        (forward,),
        beside(input_grad, exchange("all_reduce", m * k, after_input_grad)),
        (weight_grad, _accumulate(split, batch * k * n)),
        params=batch * (k + bias) * n,
        largest_weight=k * n,
        saved_bytes=batch * m * k * ACTIVATION_BYTES,
    )


def gathered_linear(
    split: Split, m: int, k: int, n: int, gather: Group, scatter: Group, bias: bool = False
) -> Layer:
    """Return a product ``[m,k] x [k,n]`` between an all-gather of its rows and a reduce-scatter.

    With both groups this is MindSpeed's 2-D tensor parallelism; with one, it is Megatron's sequence
    parallelism (arXiv 2205.05198). Only the device's own rows are saved, so the backward pass gathers
    them again. That gather and the input gradient's scatter each run beside one of the two equal
    backward GEMMs; each is booked with the pass that needs it.
    """
    forward, input_grad, weight_grad = linear_gemms(split, m, k, n)
    inputs = exchange("all_gather", m * k, gather)
    outputs = exchange("reduce_scatter", m * n, scatter)
    output_grads = exchange("all_gather", m * n, scatter)
    input_grads = exchange("reduce_scatter", m * k, gather)
    overlap = split.framework.tp_overlap
    return Layer(
        beside(forward, inputs + outputs, pipelined=True) if overlap else (*inputs, forward, *outputs),
        beside(input_grad, output_grads, pipelined=True)
        if overlap and not input_grads
        else output_grads + beside(input_grad, input_grads),
        (*beside(weight_grad, inputs), _accumulate(split, k * n)),
        params=(k + bias) * n,
        largest_weight=k * n,
        saved_bytes=m * k * ACTIVATION_BYTES / gather.size,
    )


def linear_gemms(split: Split, m: int, k: int, n: int, batch: int = 1) -> tuple[Gemm, Gemm, Gemm]:
    """Return a linear layer's forward, input-gradient and weight-gradient products."""
    dtype = split.dtype
    return Gemm(m, n, k, dtype, batch), Gemm(m, k, n, dtype, batch), Gemm(k, n, m, dtype, batch)


def _accumulate(split: Split, params: int) -> Stream:
    return Stream(params * split.framework.time.accumulate_bytes, launches=0)
