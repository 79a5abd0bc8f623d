"""A stage's step in the parts that a profile of one of its devices can tell apart."""

from collections import defaultdict

from simlib.spec.job import Job
from simlib.spec.operations import Attention, Exchange, Gemm, Overlap
from simlib.step.detail import StepDetail
from simlib.step.phases import place_blocks
from simlib.step.plan import Plan
from simlib.step.pricer import PART_OF_GROUP
from simlib.step.prices import PASS, layer_passes_s
from simlib.workloads.layer import Layer

PARTS = ("gemm", "attention", "other", "tensor", "context", "expert", "data", "pipeline", "copy", "idle")
"""Three kinds of kernel; then, where no kernel hides them, each group's traffic and copies to the host."""
_PART_OF_CAUSE = {
    "tensor_comm": "tensor",
    "context_comm": "context",
    "expert_comm": "expert",
    "embedding_comm": "data",
    "zero_comm": "data",
    "gradient_sync": "data",
    "pipeline_comm": "pipeline",
    "pipeline_bubble": "pipeline",  # a stage waits inside its receive
    "optimizer": "other",
    "offload": "copy",
    "host": "idle",
    "step_overhead": "idle",
}


def device_time_s(job: Job, stage: int) -> dict[str, float]:
    """Return the seconds in each of ``PARTS``, which add up to the step time. The layout must be valid."""
    causes_s = StepDetail(job).stages()[stage].time_s
    parts_s = dict.fromkeys(PARTS, 0.0)
    for cause, shares in zip(("compute", "recompute"), _shares(Plan(job), stage), strict=True):
        for part, share in shares.items():
            parts_s[part] += causes_s[cause] * share / (sum(shares.values()) or 1)
    for cause, part in _PART_OF_CAUSE.items():
        parts_s[part] += causes_s[cause]
    return parts_s


def _shares(plan: Plan, stage: int) -> tuple[dict[str, float], dict[str, float]]:
    """Return how a stage's computation, and then its recomputation, divide among the parts."""
    computed: dict[str, float] = dict.fromkeys(PARTS, 0.0)
    recomputed = dict(computed)
    virtual_stages = list(place_blocks(plan))
    loads: dict[Layer, float] = defaultdict(float)
    for virtual_stage in plan.pipeline.virtual_stages_by_stage[stage]:
        for _, block, imbalance in virtual_stages[virtual_stage]:
            for layer in block.layers:
                loads[layer] += imbalance if layer.routed else 1.0
    for layer, load in loads.items():
        passes = (
            (computed, (*layer.forward, *layer.input_grad, *layer.weight_grad)),
            (recomputed, layer.recompute),
        )
        for shares, operations in passes:
            for each in (each for each in operations if not isinstance(each, Exchange)):
                kernels, repeats = (each.kernels, each.repeats) if isinstance(each, Overlap) else ((each,), 1)
                for kernel in kernels:
                    part = {Gemm: "gemm", Attention: "attention"}.get(type(kernel), "other")
                    shares[part] += load * repeats * plan.pricer.kernel_s(kernel)
        for group in PART_OF_GROUP.keys() & recomputed.keys():
            recomputed[group] += (
                load * layer_passes_s(plan.pricer, layer)[PASS.recompute, PART_OF_GROUP[group]]
            )
    return computed, recomputed
