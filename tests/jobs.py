"""Jobs for tests. Hydra composes each set of presets once; the rest is changed on the dataclasses."""

import random
from dataclasses import replace
from functools import cache

import simlib
import sweep
from simlib import Parallelism
from simlib.floor import loaded_floor, mean_floor, pipeline_floors_s, stage_floor, work_floor
from simlib.floor.states import layer_options, paired_floors_s, state_costs
from simlib.spec.knobs import Settings, knob_names
from sweep.study.space import Space


@cache
def preset(*overrides):
    return sweep.load_job(*overrides)


def changed(spec, **changes):
    """Replace fields at any depth: ``changed(job, model__layers=4)``."""
    for path, value in changes.items():
        name, _, rest = path.partition("__")
        spec = replace(spec, **{name: changed(getattr(spec, name), **{rest: value}) if rest else value})
    return spec


def job_of(model="llama3_8b", hardware="a100", framework="generic", devices=16, batch=64, **changes):
    job = preset(f"model={model}", f"hardware={hardware}", f"framework={framework}")
    return changed(job, devices=devices, train__global_batch=batch, **changes)


def run(job, **knobs):
    return simlib.simulate(job.with_layout(Parallelism.filled(**knobs)))


def time_s(job, **knobs):
    result = run(job, **knobs)
    assert result.status != "invalid", result.reason
    return result.step_time_s


def random_layouts(job, count, seed=0):
    """Yield seeded, valid layouts from every level of a job's search space."""
    space, rng = Space(job), random.Random(seed)
    while count:
        shape = rng.choice(space.shapes)
        variant = shape.but(**rng.choice(space.variants(shape)))
        if pipelines := space.pipelines(variant):
            count -= 1
            yield variant.but(**rng.choice(pipelines), **rng.choice(space.techniques(variant)))


def assert_floors_hold(base, count):
    saving_nothing = {
        knob: getattr(type(base.parallelism), knob) for knob in knob_names(base.parallelism, "memory")
    }
    for layout in random_layouts(base, count):
        job, plain = base.with_layout(layout), base.with_layout(layout.but(**saving_nothing))
        result, close = simlib.simulate(job), stage_floor(job)
        own = Settings([{"schedule": layout.schedule, "vpp": layout.vpp, "stages": layout.stages}])
        (tight_s,) = pipeline_floors_s(job, own, ("selective", "full"), result.peak_memory_gib).fitting_s
        # The mean sees one virtual stage, so a count of recomputed layers means something else to it.
        mean = mean_floor(base.with_layout(layout.but(recompute_layers=None)))
        floors = (
            work_floor(job),
            loaded_floor(job),
            mean_floor(plain),
            stage_floor(plain),
            close,
            *[mean] * (not layout.recompute_layers),
        )
        assert max(tight_s, *(floor.step_time_s for floor in floors)) <= result.step_time_s * (1 + 1e-9), (
            layout
        )
        other = base.with_layout(layout.but(micro_batch=1, recompute="none", recompute_layers=None))
        options = layer_options(job.with_layout(layout.but(zero=0, shard_group=None)), ("selective", "full"))
        for state in (None, state_costs(other if job.microbatches > 1 else job)):
            (paired_s,) = paired_floors_s(job, own, options, state, result.peak_memory_gib).fitting_s
            assert paired_s <= result.step_time_s * (1 + 1e-9), layout
        assert work_floor(job).peak_memory_gib <= result.peak_memory_gib, layout
        assert mean.peak_memory_gib <= close.peak_memory_gib == result.peak_memory_gib, layout
        assert close.overflow or not mean.overflow, layout
