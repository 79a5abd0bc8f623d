"""How far a prediction can be trusted, from the errors on measured runs that its constants had not seen."""

from collections.abc import Mapping
from math import log2
from typing import Any, NamedTuple

from simlib.spec.framework import Accuracy
from simlib.spec.job import Job
from simlib.spec.mixers import MEASURED_MIXERS
from simlib.spec.parallelism import Parallelism

LITTLE_MEASURED = ("host", "offload", "zero_comm", "context_comm", "expert_comm", "gradient_sync")
"""The parts of a step that differ most between clusters and stacks."""
WIDEST_BAND = 0.9
WELL_MEASURED: dict[str, tuple[str, ...]] = {
    "split": ("RC",),
    "schedule": ("1f1b", "interleaved"),
    "embedding": ("sharded",),
    "offload": ("none",),
}
"""For each knob that has settings with few or no measured runs, the settings that have many."""


class Evidence(NamedTuple):
    """What makes one prediction less sure than another. For a fit, each field is an array over runs."""

    has_experts: Any
    is_unvalidated: Any
    little_measured_share: Any
    """Of the step time."""
    doublings: Any
    """Of the cluster, beyond the framework's largest measured run."""


def evidence_of(job: Job, breakdown_s: Mapping[str, float]) -> Evidence:
    share = sum([breakdown_s[part] for part in LITTLE_MEASURED]) / sum(breakdown_s.values())
    doublings = max(0.0, log2(job.devices / job.framework.accuracy.most_devices))
    return Evidence(job.model.experts > 0, caveat(job) is not None, share, doublings)


def band_share(accuracy: Accuracy, evidence: Evidence) -> Any:
    """Return the share of the step time that held four held-out runs in five. Causes add as squares."""
    dense = accuracy.dense_error**2
    return (
        dense
        + evidence.has_experts * max(0.0, accuracy.experts_error**2 - dense)
        + evidence.is_unvalidated * max(0.0, accuracy.unvalidated_error**2 - dense)
        + (evidence.little_measured_share * accuracy.traffic_error) ** 2
        + evidence.doublings * accuracy.scale_error**2
    ) ** 0.5


def well_measured(job: Job) -> dict[str, tuple[object, ...]]:
    """Return ``WELL_MEASURED`` for one job.

    Megatron's runs with experts have ZeRO 1, but for a few under its FSDP, which we predict poorly.
    """
    is_sharding_rare = job.model.experts and job.framework.launch.trainer == "megatron"
    return {**WELL_MEASURED, **({"zero": (0, 1)} if is_sharding_rare else {})}


def little_measured_knobs(job: Job, layout: Parallelism) -> frozenset[str]:
    """Return the knobs that a layout of a job sets as few or no measured runs do."""
    odd = {knob for knob, usual in well_measured(job).items() if getattr(layout, knob) not in usual}
    return frozenset(odd - {"schedule"} if layout.pp == 1 else odd)


def caveat(job: Job) -> str | None:
    """Say what about a job no measured run covers."""
    if job.parallelism.split == "CR":
        return "no measured run covers the CR split"
    if job.parallelism.embedding == "cache":
        return "no measured run covers embedding=cache"
    if job.model.kind != "transformer" and (job.model.kind, job.framework.name) != ("dlrm", "torchrec"):
        return f"no measured run covers model={job.model.kind}, whose error may be far outside the band"
    if mixers := [name for name in job.model.mixer_names if name not in MEASURED_MIXERS]:
        return f"no measured run covers {' or '.join(mixers)} layers"
    if job.parallelism.schedule not in WELL_MEASURED["schedule"] and job.parallelism.pp > 1:
        return f"no measured run covers schedule={job.parallelism.schedule}"
    if job.parallelism.placement != "contiguous":
        return "no measured run covers a placement of experts"
    if job.hardware.chip not in job.framework.accuracy.chips:
        return f"few or no published runs cover {job.framework.name} on {job.hardware.name}"
    return None


def default_headroom_gib(job: Job) -> float:
    """Return the memory to leave free so that a layout fits despite the error in its predicted peak."""
    return job.framework.accuracy.memory_error * job.hardware.hbm_gib
