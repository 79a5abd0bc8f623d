"""Every value that a key accepts is answered with finite figures, or refused."""

import math
import random
from dataclasses import fields, is_dataclass
from typing import Annotated, get_args, get_origin, get_type_hints

import pytest

import simlib
import sweep
from simlib import InputError
from simlib.spec.knobs import Knob
from sweep.study import space
from tests.jobs import changed, job_of, random_layouts, run


def range_ends(spec, prefix=""):
    """Yield the path of each number in a job, with the least and the greatest value that it accepts."""
    hints = get_type_hints(type(spec), include_extras=True)
    for name in (field.name for field in fields(spec)):
        if is_dataclass(value := getattr(spec, name)):
            yield from range_ends(value, f"{prefix}{name}__")
        whole = hints[name]
        if get_origin(whole) is Annotated and isinstance(whole.__metadata__[-1], Knob):
            whole = whole.__origin__ if len(whole.__metadata__) == 1 else whole
        for hint in (whole, *get_args(whole)):
            if get_origin(hint) is Annotated and (kind := get_args(hint)[0]) in (int, float):
                low, high, *_ = hint.__metadata__  # a knob also has its Knob there
                yield prefix + name, (kind(getattr(low, "ge", 1e-300)), kind(high.le))


def assert_answered_or_refused(job, changes):
    try:
        result = simlib.simulate(changed(job, **changes))
    except InputError:
        return
    figures = (result.step_time_s, result.peak_memory_gib, result.mfu, *result.breakdown_s.values())
    assert result.status == "invalid" or all(0 <= each < math.inf for each in figures), changes


@pytest.mark.parametrize("model", ["gpt3_175b", "deepseek_v3", "dlrm_kaggle"])
def test_the_ends_of_every_range(model):
    base, rng = job_of(model, devices=16, batch=64), random.Random(0)
    jobs = [base.with_layout(layout) for layout in random_layouts(base, 20)]
    ends = [(path, end) for path, both in range_ends(base) for end in both]
    for changes in [*([end] for end in ends), *(rng.sample(ends, 6) for _ in range(40))]:
        assert_answered_or_refused(rng.choice(jobs), dict(changes))


@pytest.mark.parametrize(
    ("changes", "knobs"),
    [
        ({"devices": 512, "batch": 512, "model__layers": 10_000}, {"pp": 512}),
        ({"model": "mixtral_8x7b"}, {"ep": 8, "placement": "global", "redundant_experts": 2**20}),
    ],
)
def test_a_layout_past_a_limit_names_it(changes, knobs):
    assert "limit" in run(job_of(**changes), **knobs).reason


def test_a_job_past_a_limit_names_it(monkeypatch):
    with pytest.raises(InputError, match="limit is 262144"):
        run(job_of("mixtral_8x7b", model__experts=2**14))
    with pytest.raises(InputError, match="at most 2048"):
        sweep.search(job_of(model__layers=10_000))
    monkeypatch.setattr(space, "MAX_CANDIDATES", 100)
    with pytest.raises(InputError, match="over 100 checks"):
        sweep.search(job_of())
