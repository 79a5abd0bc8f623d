"""The one way from a job to a prediction."""

from simlib.spec.confidence import WIDEST_BAND, band_share, caveat, evidence_of
from simlib.spec.context_parallel import ulysses_degree
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.launch import launch_obstacle
from simlib.spec.racks import racks_of
from simlib.spec.result import Result
from simlib.spec.rules import broken_rule, check_job, pipeline_fault
from simlib.spec.switches import switches_in_effect
from simlib.step.detail import StepDetail, breakdown_s, memory_gib
from simlib.step.host import host_overflow
from simlib.step.plan import Plan, usable_gib
from simlib.step.routing import TIME, block_imbalance
from simlib.step.sums import mean_work_s
from simlib.step.totals import totals_of

MAX_STEP_S = 1e30


def simulate(job: Job) -> Result:
    """Predict the step time and the memory of ``job.parallelism``. Pure and deterministic.

    A layout that breaks a rule is ``invalid``, with the reason. One that runs out of memory is
    ``oom``, and keeps its step time. Only a job that no layout can mend raises ``InputError``.
    """
    check_job(job)
    if reason := broken_rule(job):
        return Result(status="invalid", reason=reason, parallelism=job.parallelism)
    if job.parallelism.stages == "balanced":
        job = _faster_split(job)

    plan = Plan(job)  # lower the model, price its layers, and lay them on the stages
    finish_s = plan.pipeline.finish_times(plan.times_s)
    closing_s = plan.closing_s(finish_s)
    step_time_s = sum(closing_s)
    if not step_time_s < MAX_STEP_S:
        raise InputError(f"a step would take over {MAX_STEP_S:g} s: check the sizes, and the rates' units")

    totals, train, limit_gib = totals_of(job), job.train, usable_gib(job)
    reason = host_overflow(job, plan.host_memory_gib)
    if plan.peak_memory_gib > limit_gib:
        reason = (
            f"stage {plan.fullest} needs {plan.peak_memory_gib:.1f} GiB, "
            f"and {limit_gib:.1f} of a device's {job.hardware.hbm_gib:.1f} can be allocated"
        )
    peak_flops = job.devices * job.hardware.peak_tflops * 1e12 * step_time_s
    work_s, update_offload_s = mean_work_s(plan.stages, plan.pipeline.microbatches_per_chunk)
    racks = racks_of(job)
    parts_s = breakdown_s(work_s.tolist(), closing_s, update_offload_s)
    return Result(
        status="oom" if reason else "ok",
        reason=reason,
        parallelism=job.parallelism.but(
            stages=plan.layer_counts,
            ulysses_degree=ulysses_degree(job) if job.parallelism.cp_algo == "hybrid" else None,
        ),
        switches=switches_in_effect(job),
        dp=job.dp,
        microbatches=job.microbatches,
        step_time_s=step_time_s,
        step_time_error=min(WIDEST_BAND, band_share(job.framework.accuracy, evidence_of(job, parts_s))),
        too_close_within=job.framework.accuracy.ranking_error,
        unvalidated=caveat(job),
        tokens_per_s=job.sequences * train.seq_len / step_time_s,
        unit=job.model.unit,
        mfu=job.sequences * totals.flops_per_sequence / peak_flops,
        peak_memory_gib=plan.peak_memory_gib,
        params=totals.params,
        active_params=totals.active_params,
        trainable_params=totals.params if totals.adapter_params is None else totals.adapter_params,
        host_memory_gib=plan.host_memory_gib,
        segment_nodes=racks.segment_nodes if racks else None,
        idle_rack_devices=racks.idle_devices if racks else None,
        expert_imbalance=float(block_imbalance(job)[-1, TIME]) if job.model.experts else None,
        breakdown_s=parts_s,
        memory_gib=memory_gib(plan, plan.fullest),
        unlaunchable=launch_obstacle(job),
        warnings=(warning,) if (warning := plan.pipeline.warning) else (),
        detail=StepDetail(job),
    )


def _faster_split(job: Job) -> Job:
    """Return the job with levelled stages, or with even ones where those are valid and faster.

    Levelling looks only at each stage's total work, and a schedule can lose more than that gains by waiting
    for one long virtual stage.
    """

    splits = (job.with_layout(job.parallelism.but(stages=rule)) for rule in ("levelled", "even"))
    return min(
        (each for each in splits if not pipeline_fault(each)), key=lambda each: Plan(each).step_time_s()
    )
