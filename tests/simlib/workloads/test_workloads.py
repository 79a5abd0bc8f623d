"""What every workload must do. Each is tried on the first preset of its kind."""

from functools import cache
from pathlib import Path

import pytest
import yaml

import simlib
from simlib.workloads import WORKLOADS
from tests.jobs import assert_floors_hold, changed, preset, random_layouts

ROOT = Path(__file__).parents[3]
FILES = {
    "gemms": (f"model.path={ROOT}/examples/gemms/mat_dims.txt",),
    "torch": (f"model.factory={ROOT}/examples/models/small_gpt.py:build",),
}


@cache
def job_of_kind(kind):
    paths = sorted((ROOT / "conf/model").glob("*.yaml"))
    name = next(
        path.stem for path in paths if yaml.safe_load(path.read_text()).get("kind", "transformer") == kind
    )
    return changed(preset(f"model={name}", "framework=generic", *FILES.get(kind, ())), devices=16)


@pytest.fixture(params=WORKLOADS)
def job(request):
    if request.param == "torch":
        pytest.importorskip("torch")
    return job_of_kind(request.param)


def test_no_floor_exceeds_the_step_time_or_the_memory(job):
    assert_floors_hold(job, 100)


def test_the_parts_add_up_and_the_size_is_that_of_the_whole_model(job):
    results = [simlib.simulate(job.with_layout(layout)) for layout in random_layouts(job, 30)]
    for result in results:
        assert sum(result.breakdown_s.values()) == pytest.approx(result.step_time_s)
        assert sum(result.memory_gib.values()) == pytest.approx(result.peak_memory_gib)
        assert 0 < result.mfu < 1
    assert len({(result.params, result.active_params) for result in results}) == 1
