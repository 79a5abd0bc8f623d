"""LoRA (arXiv 2106.09685) and QLoRA (arXiv 2305.14314): freeze the model, and train thin matrices beside it.

An adapter adds ``x·A·B`` to a matrix's output, where A is [k, rank] and B is [rank, n].
"""

from dataclasses import replace
from functools import lru_cache

from simlib.compute import kernel_flops
from simlib.spec.fields import DTYPE_BYTES
from simlib.spec.job import Train
from simlib.spec.operations import Gemm, Stream
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Lowered, Matrix, ParameterGroup, Saved, Totals

TARGET_ROLES = {"attention": ("mixer",), "all": ("mixer", "mlp", "experts")}


def with_adapters(lowered: Lowered, train: Train) -> Lowered:
    """Return a model as it is trained. Frozen tied weights have no gradients to sum between stages."""
    if train.lora_rank is None:
        return lowered
    first, *body, last = (
        tuple(_adapted(layer, train, in_body=0 < kind <= len(lowered.body)) for layer in layers)
        for kind, layers in enumerate(lowered.kinds)
    )
    return lowered._replace(first=first, body=tuple(body), last=last, tied_params=0)


def totals_with_adapters(totals: Totals, train: Train) -> Totals:
    """Take the frozen matrices' weight gradients out of a model's FLOPs, and put the adapters' passes in."""
    if train.lora_rank is None:
        return totals
    thin = [each for matrix in totals.matrices for each in _adapter(matrix, train).matrices]
    flops = 3 * sum(kernel_flops(each.product) for each in thin)
    flops -= sum(kernel_flops(each.product) for each in totals.matrices)
    return totals._replace(
        flops_per_sequence=totals.flops_per_sequence + flops, adapter_params=sum(each.params for each in thin)
    )


@lru_cache(maxsize=16384)
def _adapted(layer: Layer, train: Train, in_body: bool) -> Layer:
    """A frozen matrix has no weight gradient, and so need not save its input unless an adapter reads that."""
    groups = tuple(_frozen(group, train, in_body) for group in layer.parameters)
    # Every pass first turns the stored weights into the type that its GEMMs take.
    conversions = tuple(
        Stream(group.params * (DTYPE_BYTES[group.dtype] + DTYPE_BYTES["bf16"]))
        for group in groups
        if group.largest
    )
    adapted = replace(
        layer,
        forward=conversions + layer.forward,
        input_grad=conversions + layer.input_grad,
        weight_grad=(),
        saved=tuple(
            each for each in layer.saved if each.input_of in (None, *TARGET_ROLES[train.lora_targets])
        ),
        parameters=groups,
        matrices=(),
    )
    return sum((_adapter(matrix, train) for matrix in layer.matrices), adapted)


def _frozen(group: ParameterGroup, train: Train, in_body: bool) -> ParameterGroup:
    """Only the body's matrices are quantised. One that must be converted needs room for its 16-bit copy."""
    is_matrix = group.largest > 0
    dtype = train.base_dtype if (is_matrix and in_body) or train.base_dtype == "fp32" else "bf16"
    is_converted = is_matrix and in_body and dtype not in ("bf16", train.dtype)
    return group._replace(dtype=dtype, trained=False, largest=group.largest * is_converted, sync=())


def _adapter(matrix: Matrix, train: Train) -> Layer:
    """Return an adapter for each of the projections that a matrix joins, or nothing if it is no target."""
    rank, (m, n, k, _, batch) = train.lora_rank, matrix.product
    if rank is None or matrix.role not in TARGET_ROLES[train.lora_targets]:
        return Layer()
    widths = [n // matrix.parts + (part < n % matrix.parts) for part in range(matrix.parts)]
    products = [Gemm(m, *sizes, batch=batch) for width in widths for sizes in ((rank, k), (width, rank))]
    matrices = tuple(Matrix(product, matrix.role) for product in products)
    element_bytes = batch * m * ACTIVATION_BYTES
    return Layer(
        (*products, Stream(3 * n * element_bytes, matrix.parts)),
        (
            *(each._replace(n=each.k, k=each.n) for each in products),
            Stream(3 * k * matrix.parts * element_bytes, matrix.parts),
        ),
        tuple(each._replace(m=each.k, k=each.m) for each in products),
        saved=(Saved("adapter input", rank * matrix.parts * element_bytes),),
        parameters=(ParameterGroup(sum(each.params for each in matrices), replicas=matrix.replicas),),
        matrices=matrices,
    )
