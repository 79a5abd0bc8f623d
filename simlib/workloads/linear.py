"""Linear layers, whole or split as Megatron and MindSpeed split them. Each is ``[m,k] x [k,n]``."""

from simlib.spec.fields import DTYPE_BYTES
from simlib.spec.operations import Gemm, Group, Stream
from simlib.workloads.layer import Layer, Matrix, ParameterGroup, Saved
from simlib.workloads.split import ALONE, Split, beside, exchange


def column_parallel_linear(split: Split, k: int, n: int, bias: bool = False, parts: int = 1) -> Layer:
    """Return a matrix that widens the residual stream's ``k`` to ``n`` columns on each of the kp2 ranks.

    It may join several ``parts``, such as the projections of queries, keys and values.
    """
    if split.two_d:
        m, inner = split.tokens * split.kp1, Group("tensor", split.kp1, split.kp2)
        return gathered_linear(split, m, k // split.kp1, n, split.tensor, inner, bias, parts)
    if split.sequence_parallel:
        return gathered_linear(split, split.tokens, k, n, split.tensor, ALONE, bias, parts)
    return plain_linear(split, split.tokens, k, n, bias, after_input_grad=split.tensor, parts=parts)


def row_parallel_linear(split: Split, k: int, n: int, bias: bool = False) -> Layer:
    """Return a matrix that sums ``k`` columns from each of the kp2 ranks into the residual stream's ``n``."""
    if split.two_d:
        outer = Group("tensor", split.kp1, split.kp2)
        return gathered_linear(split, split.tokens * split.kp1, k, n // split.kp1, outer, split.tensor, bias)
    if split.sequence_parallel:
        return gathered_linear(split, split.tokens, k, n, ALONE, split.tensor, bias)
    summed = Layer(exchange("all_reduce", split.tokens * n, split.tensor))
    return plain_linear(split, split.tokens, k, n, bias) + summed


def plain_linear(
    split: Split,
    m: int,
    k: int,
    n: int,
    bias: bool = False,
    after_input_grad: Group = ALONE,
    batch: int = 1,
    parts: int = 1,
) -> Layer:
    """Return ``batch`` products ``[m,k] x [k,n]`` whose whole input is on the device.

    Megatron's column-parallel layer (arXiv 1909.08053) all-reduces its input gradient beside a GEMM.
    """
    forward, input_grad, weight_grad = linear_gemms(split, m, k, n, batch)
    return Layer(
        (forward,),
        beside(input_grad, exchange("all_reduce", m * k, after_input_grad)),
        (weight_grad, _accumulate(split, batch * k * n)),
        saved=(linear_input(split, batch * m * k),),
        parameters=(_parameters(forward, bias),),
        matrices=(Matrix(forward, parts=parts),),
    )


def gathered_linear(
    split: Split, m: int, k: int, n: int, gather: Group, scatter: Group, bias: bool = False, parts: int = 1
) -> Layer:
    """Return a product ``[m,k] x [k,n]`` between an all-gather of its rows and a reduce-scatter.

    With both groups this is MindSpeed's 2-D tensor parallelism; with one, it is Megatron's sequence
    parallelism (arXiv 2205.05198). Most stacks save only the device's own rows, so the backward pass gathers
    them again. That gather and the input gradient's scatter each run beside one of the two equal
    backward GEMMs; each is booked with the pass that needs it.
    """
    forward, input_grad, weight_grad = linear_gemms(split, m, k, n)
    inputs = exchange("all_gather", m * k, gather)
    outputs = exchange("reduce_scatter", m * n, scatter)
    output_grads = exchange("all_gather", m * n, scatter)
    input_grads = exchange("reduce_scatter", m * k, gather)
    overlap, own = split.tp_overlap, linear_input(split, m * k / gather.size)
    keeps_gathered = gather.size > 1 and "gathered_input" in split.framework.memory.keeps
    others = own._replace(size_bytes=own.size_bytes * (gather.size - 1), freed_by=("first_linear",))
    return Layer(
        beside(forward, inputs + outputs, pipelined=True) if overlap else (*inputs, forward, *outputs),
        beside(input_grad, output_grads, pipelined=True)
        if overlap and not input_grads
        else output_grads + beside(input_grad, input_grads),
        (*beside(weight_grad, () if keeps_gathered else inputs), _accumulate(split, k * n)),
        saved=(own, others) if keeps_gathered else (own,),
        parameters=(_parameters(forward, bias),),
        matrices=(Matrix(forward, parts=parts),),
    )


def linear_gemms(split: Split, m: int, k: int, n: int, batch: int = 1) -> tuple[Gemm, Gemm, Gemm]:
    """Return a linear layer's forward, input-gradient and weight-gradient products."""
    dtype = split.dtype
    return Gemm(m, n, k, dtype, batch), Gemm(m, k, n, dtype, batch), Gemm(k, n, m, dtype, batch)


def linear_input(split: Split, elements: float) -> Saved:
    """Return a linear layer's input, which it saves in the type that its GEMMs take."""
    return Saved("linear input", elements * DTYPE_BYTES[split.dtype], input_of="other")


def _parameters(product: Gemm, bias: bool) -> ParameterGroup:
    """Under fp8 the 16-bit weight stays, beside an 8-bit copy and that copy's transpose."""
    _, n, k, dtype, batch = product
    copy_bytes = 2 * batch * k * n * DTYPE_BYTES["fp8"] if dtype == "fp8" else 0
    return ParameterGroup(batch * (k + bias) * n, largest=k * n, copy_bytes=copy_bytes)


def _accumulate(split: Split, params: int) -> Stream:
    """Return the traffic of adding one micro-batch's gradient to the step's sum."""
    return Stream(params * split.framework.time.accumulate_bytes, launches=0)
