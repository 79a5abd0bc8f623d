import random

import pytest

import sweep
from simlib import InputError, Parallelism, simulate
from simlib.balance.job_layers import layers_of
from simlib.spec.fields import GIB
from simlib.spec.offload import OFFLOADS
from tests.jobs import changed, job_of, random_layouts, run, time_s

JOB = job_of(devices=8, batch=16, train__seq_len=2048)


@pytest.mark.parametrize(
    ("offload", "gone", "host_bytes"),
    [
        ("optimizer_state", ["optimizer"], 12),
        ("optimizer", ["optimizer", "gradients"], 16),
        ("weights", ["weights"], 2),
        ("optimizer+weights", ["optimizer", "gradients", "weights"], 18),
    ],
)
def test_state_leaves_the_device_for_the_host(offload, gone, host_bytes):
    plain, moved = run(JOB, zero=3), run(JOB, zero=3, offload=offload)
    for part in ("weights", "gradients", "optimizer", "activations"):
        assert moved.memory_gib[part] == (0 if part in gone else plain.memory_gib[part])
    assert (
        moved.host_memory_gib == pytest.approx(host_bytes * plain.params / GIB) and not plain.host_memory_gib
    )
    assert moved.breakdown_s["offload"] == pytest.approx(moved.step_time_s - plain.step_time_s, rel=0.01)
    assert sum(moved.breakdown_s.values()) == pytest.approx(moved.step_time_s)


def test_parked_state_crosses_the_link_twice_and_devices_share_that():
    job = changed(JOB, hardware__host_gb_per_s=10.0, hardware__devices_per_host_link=1)
    result = run(job, zero=1, offload="optimizer_state")
    copy_s = 12 * result.params / 8 / 10e9 * job.framework.time.host_copy_slowdown
    assert result.breakdown_s["offload"] == pytest.approx(2 * copy_s, rel=0.01)
    shared = run(changed(job, hardware__devices_per_host_link=2), zero=1, offload="optimizer_state")
    assert shared.breakdown_s["offload"] == pytest.approx(2 * result.breakdown_s["offload"])


def test_an_optimizer_on_the_host_is_bound_by_the_hosts_memory():
    slow = changed(JOB, hardware__host_memory_gb_per_s=JOB.hardware.host_memory_gb_per_s / 2)
    fast_s, slow_s = (run(each, zero=1, offload="optimizer").breakdown_s["offload"] for each in (JOB, slow))
    assert 1.6 < slow_s / fast_s <= 2


def test_activations_wait_on_the_host_and_their_copies_hide_if_the_trainer_overlaps_them():
    plain, moved = run(JOB, zero=1), run(JOB, zero=1, offload="activations")
    freed_gib = plain.memory_gib["activations"] - moved.memory_gib["activations"]
    assert freed_gib > 0.85 * plain.memory_gib["activations"]
    assert moved.host_memory_gib == pytest.approx(8 * freed_gib)
    serial_s = time_s(changed(JOB, framework__offload_overlap=False), zero=1, offload="activations")
    assert plain.step_time_s < moved.step_time_s < serial_s


def test_a_node_holds_the_offload_of_all_the_stages_on_it():
    one_node, two = (run(changed(JOB, devices=n), pp=2, zero=1, offload="optimizer_state") for n in (8, 16))
    assert one_node.host_memory_gib == pytest.approx(2 * two.host_memory_gib, rel=0.01)


def test_running_out_of_host_memory_is_named():
    result = run(changed(JOB, hardware__host_memory_gib=64.0), zero=3, offload="optimizer")
    assert result.status == "oom" and "hardware.host_memory_gib=64" in result.reason


@pytest.mark.parametrize("model", ["llama3_8b", "mixtral_8x7b"])
def test_offload_never_makes_a_layout_faster_even_on_an_impossible_host(model):
    job = job_of(model, hardware__host_gb_per_s=1e6, hardware__host_memory_gb_per_s=1e9, model__layers=8)
    rng = random.Random(0)
    for layout in random_layouts(job, 60):
        on_device, moved = (
            simulate(job.with_layout(layout.but(zero=3, offload=each)))
            for each in ("none", rng.choice(OFFLOADS[1:]))
        )
        assert moved.step_time_s > on_device.step_time_s, moved.parallelism


def test_parts_come_in_any_order_and_a_wrong_one_is_named():
    assert Parallelism(offload="Activations+optimizer").offload == "optimizer+activations"
    with pytest.raises(InputError, match="did you mean optimizer"):
        Parallelism(offload="optimiser")
    with pytest.raises(InputError, match="choose optimizer"):
        Parallelism(offload="optimizer+optimizer_state")
    assert "needs zero=3" in run(JOB, offload="weights").reason


def test_the_balancer_warns_of_a_host_that_is_too_small():
    job = sweep.load_job("parallelism.zero=1", "parallelism.offload=optimizer", "hardware.host_memory_gib=8")
    with pytest.warns(UserWarning, match="hardware.host_memory_gib=8"):
        layers_of(job)
