import pytest

from tests.jobs import assert_floors_hold, job_of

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
    "recorded loads": {
        "model": "qwen3_30b_a3b",
        "devices": 32,
        "model__layers": 12,
        "framework__ep_overlap": True,
        "routing__loads": tuple(
            tuple(1.0 + (expert % 9 == 0) * layer**2 for expert in range(128)) for layer in range(12)
        ),
    },
    "long step": {"devices": 8, "batch": 3 * 2**15},
}


@pytest.mark.parametrize("changes", JOBS.values(), ids=JOBS)
def test_no_floor_exceeds_the_step_time_or_the_memory(changes):
    assert_floors_hold(job_of(**changes), 250)
