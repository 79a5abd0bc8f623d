"""What a large cluster, and traffic that shares its links, must pay for."""

from itertools import product

import pytest

from simlib.compute import kernel_flops
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Attention, Collective, Gemm, Group, Stream
from simlib.step.pricer import Pricer, pricer_of
from sweep.config.presets import preset_files
from tests.jobs import changed, job_of, preset, run, time_s


def weak(devices, **knobs):
    return time_s(
        job_of("llama2_7b", "h100", "fsdp", devices=devices, batch=2 * devices),
        zero=3,
        micro_batch=2,
        **knobs,
    )


def test_flat_sharding_slows_with_the_cluster_and_hybrid_sharding_hardly_does():
    assert weak(4096) > 1.5 * weak(64)
    assert weak(64, shard_group=8) < weak(4096, shard_group=8) < 1.15 * weak(64, shard_group=8)


def test_only_the_slowest_device_separates_a_large_clusters_kernels_from_a_small_ones():
    def compute_s(devices, share):
        job = job_of(devices=devices, batch=devices, framework__time__straggler_share=share)
        return run(job).breakdown_s["compute"]

    assert (
        compute_s(8, 0.0)
        == compute_s(4096, 0.0)
        == compute_s(1, 0.02)
        < compute_s(8, 0.02)
        < compute_s(4096, 0.02)
    )


def test_zeros_traffic_does_not_hide_behind_the_layers_own():
    job = job_of("llama3_70b", hardware__inter_node_gbit_per_device=5.0, devices=32)
    slow_links = changed(job, hardware__intra_node_gb_per_s=30.0)
    usual, slower = (run(each, kp2=8, zero=3).breakdown_s for each in (job, slow_links))
    assert slower["tensor_comm"] > 3 * usual["tensor_comm"] and slower["zero_comm"] == pytest.approx(
        usual["zero_comm"]
    )


def test_fsdp_gathers_even_frozen_weights_for_every_micro_batch_under_zero_2():
    job = job_of(framework="fsdp", train__lora_rank=8, framework__dp_overlap=False)
    once, twice = (run(job, zero=zero).breakdown_s["zero_comm"] for zero in (2, 3))
    kept = run(changed(job, framework__reshard_after_backward=False), zero=2).breakdown_s["zero_comm"]
    assert once == pytest.approx(twice / 2, rel=0.1) and kept < 0.2 * once


def test_the_one_rank_of_a_ring_that_leaves_a_node_has_a_shared_nic_to_itself():
    def send_s(gbit, stride):
        backend = pricer_of(job_of(devices=32, hardware__inter_node_gbit_per_device=gbit)).backend
        return backend.time_s(Collective("send_recv", 2**30), Group("context", 32 // stride, stride))

    assert send_s(100.0, 1) == send_s(200.0, 1) == pytest.approx(send_s(100.0, 2) / 2, rel=0.01)


def test_no_shipped_constants_let_a_kernel_beat_the_datasheet():
    chips = [preset(f"hardware={name}", "framework=generic").hardware for name in preset_files("hardware")]
    stacks = [preset("hardware=a100", f"framework={name}").framework for name in preset_files("framework")]
    kernels = (Gemm(16384, 16384, 16384), Attention(1, 2**17, 64, 8, 128, 128))
    for chip, stack in product(chips, stacks):
        pricer = Pricer(chip, 1, stack, BackendSpec())
        rates = [
            kernel_flops(kernel) / pricer.kernel_s(kernel) / (chip.peak_tflops * 1e12) for kernel in kernels
        ]
        rates.append(2**34 / pricer.kernel_s(Stream(2**34)) / (chip.hbm_gb_per_s * 1e9))
        assert max(rates) <= 1.001, (chip.name, stack.name)
