"""DLRM (arXiv 1906.00091): replicated MLPs, with tables that are sharded or cached from servers."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Annotated, Literal, cast

from annotated_types import Ge, Le, Len

from simlib.compute import kernel_flops
from simlib.embedding.expected import expected_rows
from simlib.spec.errors import InputError
from simlib.spec.fields import Count, HashOnce, NonNegative, Share
from simlib.spec.framework import Framework
from simlib.spec.job import Job, Train
from simlib.spec.model import Model
from simlib.spec.operations import Gemm, Group, Kernel, Overlap, Stream
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Lowered, ParameterGroup, Saved, Totals
from simlib.workloads.linear import plain_linear
from simlib.workloads.split import Split, exchange, pointwise

WEIGHT_BYTES = 4  # tables stay in fp32, and take plain SGD
INDEX_BYTES = 8
FORWARD_SHARE = 1 / 3  # of a step's arithmetic, and so of what runs in the background

Widths = Annotated[tuple[Count, ...], Len(1, 64)]


@dataclass(frozen=True, kw_only=True)
class Dlrm(Model):
    """``train.global_batch`` counts examples, each with one lookup in every table."""

    kind: Literal["dlrm"]
    name: str = "custom"
    table_sizes: Annotated[tuple[Count, ...], Len(1, 10_000)]
    dense_features: Count
    bottom_mlp: Widths
    """Each layer's outputs. The last is also the width of an embedding row."""
    top_mlp: Widths
    exponent: Annotated[float, Ge(0), Le(10)]
    """A table's rows are looked up with weight ``1 / rank**exponent``."""
    routing_saved_share: Share
    """Of the rows that several trainers would need, the share that routing the examples avoids."""
    routing_us_per_example: NonNegative

    knobs = ("embedding", "lookahead", "example_routing")
    unit = "samples"
    layers = 1
    __hash__ = HashOnce.__hash__

    def check(self, job: Job) -> None:
        if job.train.seq_len != 1:
            raise InputError(f"train.seq_len={job.train.seq_len}: an example of {self.name} is no sequence")


MODEL = Dlrm


def lower(model: Dlrm, job: Job, ends_together: bool) -> Lowered:
    split, examples = Split(job.framework, job.train.dtype, seq_len=1), job.train.global_batch // job.devices
    bottom, rest = _dense(model, split, examples)
    tables = _cached if job.parallelism.embedding == "cache" else _sharded
    loss = pointwise(8 * examples, launches=2)
    return Lowered((Layer(),), ((tables(job, model, bottom, rest),),), (0,), (loss,), boundary_bytes=0.0)


def totals(model: Dlrm, train: Train, framework: Framework) -> Totals:
    dense = add(*_dense(model, Split(framework, "bf16", seq_len=1), examples=1))
    width, flops = model.bottom_mlp[-1], sum(kernel_flops(op) for op in dense.forward if isinstance(op, Gemm))
    return Totals(
        int(dense.params) + sum(model.table_sizes) * width,
        int(dense.params) + len(model.table_sizes) * width,
        3 * flops,
    )


def _dense(model: Dlrm, split: Split, examples: int) -> tuple[Layer, Layer]:
    """Return the bottom MLP; and the dot products of all pairs of vectors, with the top MLP."""
    width, vectors = model.bottom_mlp[-1], len(model.table_sizes) + 1

    def mlp(*widths: int) -> Layer:
        return reduce(
            add,
            (
                plain_linear(split, examples, inputs, outputs, bias=True)
                + pointwise(2 * examples * outputs * ACTIVATION_BYTES)
                for inputs, outputs in pairwise(widths)
            ),
        )

    dots, spread = (
        Gemm(vectors, vectors, width, batch=examples),
        Gemm(vectors, width, vectors, batch=examples),
    )
    vector_bytes = examples * vectors * width * ACTIVATION_BYTES
    interaction = pointwise(2 * vector_bytes, launches=3, saves=Saved("vectors", vector_bytes)) + Layer(
        (dots,), (spread, spread)
    )
    top = mlp(vectors * (vectors - 1) // 2 + width, *model.top_mlp)
    return mlp(model.dense_features, *model.bottom_mlp), interaction + top


def _lookups(model: Dlrm, examples: int, updated_rows: float, table_rows: float) -> Layer:
    """Return reading a row for each lookup, and updating each distinct row once."""
    width, lookups = model.bottom_mlp[-1], examples * len(model.table_sizes)
    read = Stream(lookups * (INDEX_BYTES + width * (WEIGHT_BYTES + ACTIVATION_BYTES)))
    update = Stream(width * (lookups * ACTIVATION_BYTES + 2 * updated_rows * WEIGHT_BYTES), launches=3)
    table = ParameterGroup(table_rows * width, replicas="none", dtype="fp32", trained=False)
    return Layer((read,), weight_grad=(update,), parameters=(table,))


def _sharded(job: Job, model: Dlrm, bottom: Layer, rest: Layer) -> Layer:
    """Each device holds an equal share of the tables. Vectors go by all-to-all, beside the bottom MLP."""
    batch, everyone = job.train.global_batch, Group("embedding", job.devices)
    examples, distinct = (
        batch // job.devices,
        expected_rows(model.table_sizes, model.exponent, batch, 1).distinct,
    )
    lookups = examples * len(model.table_sizes)
    indices = exchange("all_to_all", lookups * INDEX_BYTES / ACTIVATION_BYTES, everyone)
    vectors = exchange("all_to_all", lookups * model.bottom_mlp[-1], everyone)
    beside = replace(
        bottom,
        forward=(Overlap(_kernels(bottom.forward), vectors),),
        input_grad=(Overlap(_kernels(bottom.input_grad + bottom.weight_grad), vectors),),
        weight_grad=(),
    )
    tables = _lookups(model, examples, distinct / job.devices, sum(model.table_sizes) / job.devices)
    return Layer(indices) + tables + beside + rest


def _cached(job: Job, model: Dlrm, bottom: Layer, rest: Layer) -> Layer:
    """Bagpipe (arXiv 2202.12429): every trainer caches the window's rows, from servers behind its NIC.

    Rows that the next batch needs are all-reduced at once. The others' sync, the prefetch, the write-back
    and the routing of later batches all run beside the step. The device itself copies fetched rows in and
    evicted ones out, and packs and unpacks the rows that it syncs.
    """
    layout, batch, trainers = job.parallelism, job.train.global_batch, job.devices
    width, everyone = model.bottom_mlp[-1], Group("embedding", trainers)
    rows = expected_rows(model.table_sizes, model.exponent, batch, layout.lookahead)
    own = expected_rows(model.table_sizes, model.exponent, batch // trainers, 1).distinct
    routed = layout.example_routing == "optimized"
    shared = 1 - routed * model.routing_saved_share
    own_rows = rows.distinct / trainers + shared * (own - rows.distinct / trainers)
    # A trainer's rows are taken to miss as often as the batch's. Write-backs go the other way meanwhile.
    fetched_rows = own_rows * rows.prefetch / rows.distinct
    server_s = fetched_rows * width * WEIGHT_BYTES / (job.hardware.inter_node_gbit_per_device * 1e9 / 8)
    background_s = max(server_s, routed * batch * model.routing_us_per_example * 1e-6 / trainers)
    gradient = shared * width * WEIGHT_BYTES / ACTIVATION_BYTES
    row_copy_bytes = 2 * (INDEX_BYTES + width * WEIGHT_BYTES)
    swap, pack = Stream(fetched_rows * row_copy_bytes), Stream(shared * rows.distinct * row_copy_bytes)
    upkeep = Layer((swap, swap), weight_grad=(pack,) * 2 * (trainers > 1))
    step = upkeep + _lookups(model, batch // trainers, rows.distinct, rows.resident) + bottom + rest

    def beside(kernels: tuple[Kernel, ...], share: float) -> Overlap:
        later = exchange("all_reduce", share * rows.sync_later * gradient, everyone)
        return Overlap(kernels, later, background_s=share * background_s)

    backward = beside(_kernels(step.input_grad + step.weight_grad), 1 - FORWARD_SHARE)
    now = exchange("all_reduce", rows.sync_now * gradient, everyone)
    return replace(
        step,
        forward=(beside(_kernels(step.forward), FORWARD_SHARE),),
        input_grad=(backward, *now),
        weight_grad=(),
    )


def _kernels(operations: tuple[object, ...]) -> tuple[Kernel, ...]:
    return cast(tuple[Kernel, ...], operations)  # the dense layers have no exchanges
