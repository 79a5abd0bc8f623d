"""Jobs on racks of 72."""

from dataclasses import replace

import pytest

from simlib import Parallelism, simulate
from simlib.spec.racks import racks_of
from simlib.spec.slots import expert_nodes
from sweep import load_job

JOB = load_job(
    *("model=qwen3_30b_a3b", "model.layers=9", "hardware=gb200", "routing.skew=0"),
    *("train.global_batch=2304", "train.seq_len=1024"),
)


def laid_out(devices, **knobs):
    return replace(JOB, devices=devices, parallelism=Parallelism.filled(**knobs))


@pytest.mark.parametrize(
    ("devices", "knobs", "segment_nodes", "idle_devices"),
    [
        (256, {"pp": 4, "ep": 64}, 16, 8),
        (288, {"kp2": 4, "ep": 8}, 18, 0),
        (576, {"ep": 64}, 16, 8),
        (576, {"pp": 9}, 16, 8),
        (576, {"pp": 8}, 18, 0),
        (160, {"ep": 32}, 8, 8),
        (76, {}, 1, 0),
    ],
)
def test_the_segment_follows_the_groups(devices, knobs, segment_nodes, idle_devices):
    assert racks_of(laid_out(devices, **knobs))[:2] == (segment_nodes, idle_devices)


@pytest.mark.parametrize(("devices", "knobs"), [(256, {"pp": 4, "ep": 64}), (256, {"ep": 128})])
def test_groups_lie_as_on_racks_of_their_own_size(devices, knobs):
    job = laid_out(devices, zero=1, **knobs)
    small = replace(job, hardware=replace(job.hardware, nodes_per_supernode=16))
    usual, exact = simulate(job), simulate(small)
    assert usual.step_time_s == exact.step_time_s
    assert expert_nodes(job) == knobs["ep"] // 64
    assert (usual.segment_nodes, usual.idle_rack_devices, exact.idle_rack_devices) == (16, 8, 0)


def test_a_job_in_one_rack_has_no_segments():
    result = simulate(laid_out(64, ep=64))
    assert result.step_time_s and result.segment_nodes is result.idle_rack_devices is None
