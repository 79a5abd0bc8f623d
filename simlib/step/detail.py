"""The parts of a result that only a report needs."""

from dataclasses import dataclass

import numpy as np

from simlib.pipeline.record import record_step
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.result import Placed, StageReport
from simlib.spec.step_record import StepRecord
from simlib.step.cost import COLUMN, MEMORY_PARTS, TIME_PARTS, BlockCost
from simlib.step.gemm_table import gemm_rows
from simlib.step.plan import Plan
from simlib.step.routing import placed_experts
from simlib.workloads.gemms import GemmList


def breakdown_s(
    work_s: list[float], closing_s: tuple[float, float, float, float], update_offload_s: float = 0.0
) -> dict[str, float]:
    """Name the parts of a step, given a stage's work in each of TIME_PARTS. Otherwise it is idle."""
    pipeline_s, sync_s, optimizer_s, overhead_s = closing_s
    parts_s = dict(zip(TIME_PARTS, work_s, strict=True))
    idle_s = pipeline_s - sum(work_s)
    parts_s["pipeline_bubble"] = idle_s if idle_s > 1e-9 * pipeline_s else 0.0  # less is rounding
    parts_s["gradient_sync"], parts_s["optimizer"] = sync_s, optimizer_s - update_offload_s
    parts_s["offload"] += update_offload_s
    parts_s["step_overhead"] = overhead_s
    return parts_s


def memory_gib(plan: Plan, stage: int) -> dict[str, float]:
    return dict(zip(MEMORY_PARTS, [size / GIB for size in plan.memory_bytes[stage].tolist()], strict=True))


@dataclass(frozen=True)
class StepDetail:
    """Holds only the job, so that a result stays small and can be pickled."""

    job: Job

    def experts(self) -> Placed | None:
        return placed_experts(self.job) if self.job.model.experts else None

    def gemms(self) -> list[dict[str, object]]:
        return gemm_rows(self.job, self.job.model) if isinstance(self.job.model, GemmList) else []

    def pipeline(self) -> StepRecord:
        plan = Plan(self.job)
        static_bytes = np.delete(plan.memory_bytes, MEMORY_PARTS.index("activations"), axis=1).sum(axis=1)
        costs = BlockCost._make(plan.virtual_stages.T)
        return record_step(
            plan.pipeline, plan.times_s, costs.recompute_s, costs.saved_bytes / GIB, static_bytes / GIB
        )

    def stages(self) -> list[StageReport]:
        plan = Plan(self.job)
        pipeline = plan.pipeline
        closing_s = plan.closing_s(pipeline.finish_times(plan.times_s))
        layers = np.array(plan.layer_counts)[pipeline.virtual_stages_by_stage].sum(axis=1)
        return [
            StageReport(
                layers=int(layers[stage]),
                time_s=breakdown_s(
                    (row[: len(TIME_PARTS)] * pipeline.microbatches_per_chunk).tolist(),
                    closing_s,
                    float(row[COLUMN.update_offload_s]),
                ),
                memory_gib=memory_gib(plan, stage),
            )
            for stage, row in enumerate(plan.stages)
        ]
