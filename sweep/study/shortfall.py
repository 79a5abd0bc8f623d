"""When nothing fits: how close the leanest layout comes, and the smallest changes that would work."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil, inf
from operator import itemgetter

from simlib import InputError, Job, NothingFitsError, Parallelism, simulate
from simlib.floor import mean_floor, stage_floor, usable_gib
from simlib.spec.fields import MAX_QUANTITY
from simlib.spec.job import MAX_DEVICES, BackendSpec
from simlib.spec.rules import check_job
from simlib.spec.switches import chosen_switches
from sweep.config.request import load_job
from sweep.study.space import Saver, Space

MOST_DOUBLINGS = 8
MOST_STEPS = 16
"""Cluster sizes tried within one doubling. Up to twice as many nodes, that is every whole number of them."""
LORA_RANK = 16
OFFLOADING_FRAMEWORK = "deepspeed"


def nothing_fits(space: Space, limit_gib: float) -> NothingFitsError:
    job = replace(space.job, backend=BackendSpec())  # memory is the same under any, and this one is quick
    need_gib, layout = _leanest_layout(_lean_space(job))
    names = ("kp1", "kp2", "pp", "zero", "recompute", *["offload"] * (layout.offload != "none"))
    knobs = ", ".join(f"{knob}={getattr(layout, knob)}" for knob in names)
    closest = (
        f"the closest layout ({knobs}) needs {need_gib:.1f} GiB a device, "
        f"and {limit_gib:.1f} GiB can be allocated beside search.headroom_gib"
        if need_gib < inf
        else f"every layout offloads more than hardware.host_memory_gib={job.hardware.host_memory_gib:g}"
    )
    mends = list(_mends(job, headroom_gib=usable_gib(job) - limit_gib))
    advice = (
        f"Any one of these works: {'; '.join(mends)}"
        if mends
        else "Try more devices with a larger train.global_batch, a shorter train.seq_len, or more memory"
    )
    return NothingFitsError(f"nothing fits: {closest}.\n{advice}")


def _mends(job: Job, headroom_gib: float) -> Iterator[str]:
    """Yield changes under which a layout fits: first those that train the same model on the same devices."""

    def fitting(**changes: object) -> Parallelism | None:
        changed = replace(job, **changes)  # type: ignore[arg-type]
        return _any_fitting(changed, usable_gib(changed) - headroom_gib) if changed != job else None

    if job.given and fitting(pinned=frozenset(), choices=()):
        yield f"freeing some of {', '.join(sorted(job.given))}"
    is_transformer = job.model.kind == "transformer"
    if is_transformer and fitting(framework=replace(job.framework, chunked_loss=True)):
        yield "framework.chunked_loss=true"
    large_host = replace(job.hardware, host_memory_gib=MAX_QUANTITY)
    if job.framework.launch.offloads != () and (layout := fitting(hardware=large_host)):
        needed_gib = simulate(replace(job, hardware=large_host, parallelism=layout)).host_memory_gib or 0.0
        host_gib = ceil(needed_gib / (1 - job.framework.memory.host_reserve_share))
        yield f"more host memory for offload={layout.offload}, such as hardware.host_memory_gib={host_gib}"
    elif is_transformer and (
        layout := fitting(framework=load_job(f"framework={OFFLOADING_FRAMEWORK}").framework)
    ):
        yield f"framework={OFFLOADING_FRAMEWORK}" + f", with offload={layout.offload}" * (
            layout.offload != "none"
        )
    if devices := next(
        (count for count in _larger_clusters(job, headroom_gib) if fitting(devices=count)), None
    ):
        yield f"devices={devices}"
    if is_transformer:
        lora = replace(job.train, lora_rank=job.train.lora_rank or LORA_RANK)
        words = [f"train.lora_rank={LORA_RANK}"] * (job.train.lora_rank is None)
        if fitting(train=lora):
            yield f"adapters, with {words[0]}"
        elif fitting(train=replace(lora, base_dtype="nf4")):
            yield f"adapters on 4-bit weights, with {' '.join([*words, 'train.base_dtype=nf4'])}"


def _larger_clusters(job: Job, headroom_gib: float) -> list[int]:
    """Return the sizes to try, smallest first: those up to the first doubling that fits.

    A cluster that is larger need not fit, since its degrees must divide the batch and the model.
    """
    limit_gib, per_node = usable_gib(job) - headroom_gib, job.hardware.devices_per_node
    doubled = (job.devices << doublings for doublings in range(1, MOST_DOUBLINGS + 1))
    enough = next(
        (n for n in doubled if n <= MAX_DEVICES and _any_fitting(replace(job, devices=n), limit_gib)), None
    )
    if enough is None:
        return []
    step = 1 if enough <= per_node else per_node * ceil(enough / (2 * MOST_STEPS * per_node))
    return [*range((enough // 2 // step + 1) * step, enough, step), enough]


def _lean_space(job: Job) -> Space:
    """Return a job's space without the smaller shard groups and the switches, which only need more memory."""
    lean = {"shard_group": (None,), **dict.fromkeys(chosen_switches(job), (False,))}
    return Space(replace(job, choices=tuple((lean | job.given).items())))


def _any_fitting(job: Job, limit_gib: float) -> Parallelism | None:
    """Return a layout that fits, with as little offloaded as its shape allows; None if there is none."""
    try:
        check_job(job)
        space = _lean_space(job)
        for floor_gib, layout, saver in _families(space):
            for whole in _members(space, layout, saver) if floor_gib <= limit_gib else ():
                if stage_floor(job.with_layout(whole)).fits(limit_gib):
                    return whole
    except InputError:
        pass
    return None


def _leanest_layout(space: Space) -> tuple[float, Parallelism]:
    """Return the lowest peak of any layout whose hosts hold what it offloads, and that layout."""
    least_gib, closest = inf, space.shapes[0]
    for floor_gib, layout, saver in sorted(_families(space), key=itemgetter(0)):
        if floor_gib >= least_gib:
            break
        for whole in _members(space, layout, saver):
            floor = stage_floor(space.job.with_layout(whole))
            if floor.peak_memory_gib < least_gib and not floor.overflow:
                least_gib, closest = floor.peak_memory_gib, whole
    return least_gib, closest


def _families(space: Space) -> Iterator[tuple[float, Parallelism, Saver]]:
    """Yield the layouts of the smallest micro-batch, less pipeline and recomputation, with a floor in GiB."""
    for shape in space.shapes:
        variants = space.variants(shape)
        for variant in (knobs for knobs in variants if knobs["micro_batch"] == variants[0]["micro_batch"]):
            for state in space.states(shape):
                for saver in state.savers:
                    layout = shape.but(**variant, **state.knobs, **saver.knobs)
                    floor = mean_floor(space.job.with_layout(saver.leanest(layout)))
                    if not floor.overflow:
                        yield floor.peak_memory_gib, layout, saver


def _members(space: Space, layout: Parallelism, saver: Saver) -> Iterator[Parallelism]:
    for pipeline in space.pipelines(layout):
        for setting in saver.recomputations:
            if not space.is_any_count(setting):
                yield layout.but(**pipeline, **setting)
