from pathlib import Path

import pytest

import simlib
from simlib.floor import PipelineChoice, mean_floor, pipeline_floors_s, stage_floor, work_floor
from tests.jobs import changed, job_of, preset, random_layouts

JOBS = {
    "llama": {"devices": 64, "batch": 128},
    "tied, unfused": {"model": "gpt3_175b", "framework": "megatron_legacy", "devices": 96, "batch": 96},
    "mesh": {"model": "llama3_70b", "hardware": "ascend_910b", "devices": 48, "batch": 24},
    "host-bound": {"hardware": "h100", "devices": 32, "train__seq_len": 128},
    "slow network": {"devices": 64, "hardware__inter_node_gbit_per_device": 2.0},
    "experts": {"model": "qwen3_30b_a3b", "devices": 32},
    "latent, overlapped": {
        "model": "deepseek_v3",
        "devices": 32,
        "model__layers": 9,
        "model__mtp_layers": 1,
        "framework__deepep": True,
        "framework__ep_overlap": True,
    },
    "recommender": {"model": "dlrm_kaggle", "batch": 4096},
    "long step": {"devices": 8, "batch": 3 * 2**15},
}


@pytest.mark.parametrize("changes", JOBS.values(), ids=JOBS)
def test_no_floor_exceeds_the_step_time_or_the_memory(changes):
    assert_floors_hold(job_of(**changes))


def test_the_floors_hold_for_a_list_of_gemms():
    path = Path(__file__).parents[2] / "examples/gemms/mat_dims.txt"
    assert_floors_hold(changed(preset("model=gemms", f"model.path={path}"), devices=16))


def assert_floors_hold(base):
    for layout in random_layouts(base, 250):
        job = base.with_layout(layout)
        result, mean, close = simlib.simulate(job), mean_floor(job), stage_floor(job)
        plain = stage_floor(base.with_layout(layout.but(recompute="none", recompute_layers=None)))
        choice = PipelineChoice(layout.schedule, layout.vpp, layout.stages)
        (tight_s,) = pipeline_floors_s(job, (choice,), limit_gib=result.peak_memory_gib)
        floors_s = (
            work_floor(job).step_time_s,
            tight_s,
            mean.step_time_s,
            plain.step_time_s,
            close.step_time_s,
        )
        if layout.recompute_layers:  # the mean sees one cell, so it redoes fewer layers
            mean = mean_floor(base.with_layout(layout.but(recompute_layers=None)))
        assert max(floors_s) <= result.step_time_s * (1 + 1e-9), layout
        assert work_floor(job).peak_memory_gib <= result.peak_memory_gib, layout
        assert mean.peak_memory_gib <= close.peak_memory_gib == result.peak_memory_gib, layout
