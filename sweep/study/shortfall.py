"""When nothing fits: how close the leanest layout comes, and what would help."""

from dataclasses import replace
from math import inf
from operator import itemgetter

from simlib import InputError, Job, NothingFitsError, Parallelism
from simlib.floor import mean_floor, stage_floor
from simlib.spec.job import MAX_DEVICES, BackendSpec
from sweep.study.space import Saver, Space

MOST_DOUBLINGS = 8


def nothing_fits(space: Space, limit_gib: float) -> NothingFitsError:
    job = replace(space.job, backend=BackendSpec())  # memory is the same under any, and this one is quick
    space = Space(job)
    need_gib, layout = _leanest_layout(space)
    knobs = ", ".join(f"{knob}={getattr(layout, knob)}" for knob in ("kp1", "kp2", "pp", "zero", "recompute"))
    mends = []
    if (job.pinned or job.choices) and _fits(replace(job, pinned=frozenset(), choices=()), limit_gib):
        mends.append(f"freeing some of {', '.join(sorted({*job.pinned, *dict(job.choices)}))}")
    larger = (job.devices << doublings for doublings in range(1, MOST_DOUBLINGS + 1))
    enough = next((n for n in larger if n <= MAX_DEVICES and _fits(replace(job, devices=n), limit_gib)), None)
    if enough:
        mends.append(f"devices={enough}")
    mends = mends or ["more devices with a larger train.global_batch", "a shorter train.seq_len"]
    return NothingFitsError(
        f"nothing fits: the closest layout ({knobs}) needs {need_gib:.1f} GiB a device, "
        f"and {limit_gib:.1f} GiB can be allocated beside search.headroom_gib. "
        f"What would help: {', '.join(mends)}, or hardware with more memory"
    )


def _fits(job: Job, limit_gib: float) -> bool:
    try:
        return _leanest_layout(Space(job), limit_gib)[0] <= limit_gib
    except InputError:
        return False


def _leanest_layout(space: Space, enough_gib: float | None = None) -> tuple[float, Parallelism]:
    """Return the layout with the lowest peak; or, given ``enough_gib``, any within that if there is one."""
    candidates: list[tuple[float, Parallelism, Saver]] = []
    for shape in space.shapes:
        variants = space.variants(shape)
        for variant in (knobs for knobs in variants if knobs["micro_batch"] == variants[0]["micro_batch"]):
            for state in space.states(shape):
                for saver in state.savers:
                    layout = shape.but(**variant, **state.knobs, **saver.knobs)
                    floor = mean_floor(space.job.with_layout(saver.leanest(layout)))
                    candidates.append((floor.peak_memory_gib, layout, saver))
    least_gib, closest = inf, space.shapes[0]
    for floor_gib, layout, saver in sorted(candidates, key=itemgetter(0)):
        if floor_gib >= least_gib or (enough_gib is not None and not floor_gib <= enough_gib < least_gib):
            break
        for pipeline in space.pipelines(layout):
            for setting in (each for each in saver.recomputations if not space.is_any_count(each)):
                whole = layout.but(**pipeline, **setting)
                peak_gib = stage_floor(space.job.with_layout(whole)).peak_memory_gib
                if peak_gib < least_gib:
                    least_gib, closest = peak_gib, whole
    return least_gib, closest
