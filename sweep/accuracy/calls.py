"""What a fit needs to know of a measured kernel or collective, and the samples that a log gives."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import get_args

from simlib.formats.measured.kernels import CollectiveCall, KernelCall
from simlib.formats.measured.nccl import Curve
from simlib.graph.log import CommLog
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
                f"{where}: the log lists no ranks; give world_size=N, and nodes=N if nodes are not full"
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


def run_log_samples(
    path: Path, log: CommLog, base: Job, ranks: int | None, nodes: int | None
) -> list[Sample]:
    """Return the typical time of each collective and size in a training run's steps.

    Calls that only start-up makes are left out, since their times include setting up the communicator.
    """
    if not log.timings:
        raise InputError(f"{path} holds no logged times: give the log or the result file of a run")
    if not (world_size := ranks or log.world_size):
        raise InputError(f"{path} does not say how many ranks ran it: give world_size=N")
    if nodes and world_size % nodes:
        raise InputError(f"{path}: {world_size} ranks do not spread evenly over {nodes} nodes; mend nodes=")
    if not ranks:
        warnings.warn(f"{path} is read as a run on {world_size} ranks; world_size= sets that", stacklevel=1)
    per_node = world_size // nodes if nodes else base.hardware.devices_per_node
    steady = {entry.call for stretch in log.stretches if stretch.steps for entry in stretch.entries}
    kinds: dict[str | None, CollectiveKind] = {kind: kind for kind in get_args(CollectiveKind)}
    samples, left_out = [], set()
    for call, timing in log.timings.items():
        devices = call.group.logged_size(world_size)
        spread = -(-devices // max(per_node // call.group.stride, 1))
        if call not in steady or not call.size_bytes or timing.typical_s <= 0 or devices < 2:
            continue
        if call.kind not in kinds or not (call.group.size or call.group.grows):
            left_out.add(call.op[:40])
            continue
        if devices % spread:
            raise InputError(f"{path}: {devices} ranks do not spread evenly over {spread} nodes; give nodes=")
        work = CollectiveCall(Collective(kinds[call.kind], call.whole_bytes(world_size)), devices, spread)
        samples.append(
            Sample(
                line=0,
                work=work,
                hardware=base.hardware,
                framework=base.framework,
                source=str(path),
                time_us=timing.typical_s * 1e6,
            )
        )
    if not samples:
        raise InputError(f"{path} times no all-reduce, all-gather, reduce-scatter or all-to-all in a step")
    if left_out:
        names = ", ".join(sorted(left_out)[:10])
        warnings.warn(f"{path}: left out, as not modelled or of an unknown group: {names}", stacklevel=1)
    return samples
