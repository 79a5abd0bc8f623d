"""What a fit needs to know of a measured kernel or collective, and the samples that a log gives."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path

from simlib.formats.kernels import CollectiveCall, KernelCall
from simlib.formats.nccl import Curve
from simlib.spec.errors import InputError
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from simlib.spec.job import Job
from simlib.spec.operations import Attention, Collective, CollectiveKind, Gemm, Kernel
from sweep.accuracy.fit import Observation
from sweep.accuracy.measurements import Sample, time_observations

LARGE_GEMM_SIDE, LARGE_SEQ_LEN, LARGE_BYTES = 1024, 2048, 2**24
SMALL_WEIGHT = 0.3
"""A call that is smaller than those of training matters less to a step's time."""


def keys_of(spec: Hardware | Framework, *sections: str) -> list[str]:
    """Return the dotted key of every constant in these sections."""
    return [f"{section}.{field.name}" for section in sections for field in fields(getattr(spec, section))]


def kernel_of(sample: Sample) -> Kernel | None:
    return sample.work.kernels[0] if isinstance(sample.work, KernelCall) else None


def needs_nics(sample: Sample) -> bool:
    return isinstance(sample.work, CollectiveCall) and sample.work.nodes > sample.hardware.nodes_per_supernode


def is_large(sample: Sample) -> bool:
    """Tell whether a call has a size that training uses."""
    if isinstance(sample.work, CollectiveCall):
        return sample.work.collective.size_bytes >= LARGE_BYTES
    if isinstance(kernel := kernel_of(sample), Gemm):
        return min(kernel.m, kernel.n, kernel.k) >= LARGE_GEMM_SIDE
    if isinstance(kernel, Attention):
        return kernel.seq_len >= LARGE_SEQ_LEN
    return kernel is None or kernel.moved_bytes >= LARGE_BYTES


def call_observations(samples: Iterable[Sample]) -> list[Observation]:
    timed = [sample for sample in samples if sample.measured_time]
    return [
        observation if is_large(sample) else replace(observation, weight=observation.weight * SMALL_WEIGHT)
        for sample, observation in zip(timed, time_observations(timed), strict=True)
    ]


def log_samples(
    path: Path,
    curves: Sequence[Curve],
    base: Job,
    op: CollectiveKind | None = None,
    ranks: int | None = None,
    nodes: int | None = None,
) -> list[Sample]:
    """Return a log's results as samples. The last three arguments stand in where the log is silent."""
    samples = []
    for curve in curves:
        where = f"{path}, line {curve.line}"
        kind, devices = curve.named_kind or op or curve.likely_kind, curve.ranks or ranks
        if kind is None:
            raise InputError(
                f"{where}: the log does not say which collective it timed; give op=all_reduce or the like"
            )
        if devices is None:
            raise InputError(
                f"{where}: the log lists no ranks; give ranks=N, and nodes=N if they do not fill their nodes"
            )
        per_node = base.hardware.devices_per_node
        spread = curve.nodes or nodes or -(-devices // per_node)
        if devices < 2:
            raise InputError(
                f"{where}: one rank has nothing to send; run the test on two or more, built with MPI=1"
            )
        if devices % spread:
            raise InputError(
                f"{where}: {devices} ranks do not spread evenly over {spread} nodes; give each node as many"
            )
        if devices // spread > per_node or (spread > 1 and devices // spread < per_node):
            mend = f"if that is all that a node has, give hardware.devices_per_node={devices // spread}"
            warnings.warn(
                f"{where}: {devices // spread} ranks a node, where the hardware has {per_node}; {mend}",
                stacklevel=1,
            )
        samples += [
            Sample(
                line=line,
                work=CollectiveCall(Collective(kind, size_bytes), devices, spread),
                hardware=base.hardware,
                framework=base.framework,
                source=where,
                time_us=time_us,
            )
            for line, size_bytes, time_us in curve.timings
        ]
    return samples
