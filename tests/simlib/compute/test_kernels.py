import random
from dataclasses import replace
from functools import cache

import pytest

from simlib.compute import kernel_flops, kernel_time_s
from simlib.spec.errors import InputError
from simlib.spec.operations import Attention, Gemm, Stream
from sweep import load_job

PRESETS = [
    "a100",
    "a100_40gb",
    "h100",
    "h800",
    "h200",
    "b200",
    "a800",
    "h20",
    "gh200",
    "gb200",
    "mi300x",
    "l40s",
]
PRESETS += ["ascend_910b", "ascend_910b3", "ascend_910b4", "ascend_910c"]
LARGE = Gemm(8192, 8192, 8192)
LLAMA = Attention(batch=1, seq_len=8192, heads=32, kv_heads=8, qk_dim=128, v_dim=128)


@cache
def chip(name, *overrides):
    return load_job(f"hardware={name}", *overrides).hardware


def size(rng, bits):
    return round(2 ** rng.uniform(0, bits))


def random_kernels(seed):
    rng = random.Random(seed)
    for _ in range(200):
        yield Gemm(size(rng, 17), size(rng, 17), size(rng, 22), batch=rng.choice([1, size(rng, 9)]))
        yield Attention(
            batch=size(rng, 6),
            seq_len=size(rng, 18),
            heads=8 * size(rng, 4),
            kv_heads=size(rng, 3),
            qk_dim=rng.choice([64, 128, 192]),
            v_dim=rng.choice([64, 128]),
            causal=rng.random() < 0.5,
            backward=rng.random() < 0.5,
            window=rng.choice([None, size(rng, 14)]),
        )


def share_of_peak(kernel, hardware, **options):
    return kernel_flops(kernel) / kernel_time_s(kernel, hardware, **options) / (hardware.peak_tflops * 1e12)


@pytest.mark.parametrize("name", PRESETS)
def test_no_kernel_beats_the_peak(name):
    for kernel in random_kernels(1):
        assert 0 < share_of_peak(kernel, chip(name)) <= share_of_peak(kernel, chip(name), isolated=True) < 1


@pytest.mark.parametrize("name", PRESETS)
def test_a_larger_kernel_is_never_faster(name):
    rng = random.Random(2)
    for kernel in random_kernels(3):
        dims = ["m", "n", "k"] if isinstance(kernel, Gemm) else ["seq_len", "heads", "kv_heads", "v_dim"]
        dim = rng.choice([*dims, "batch"])
        larger = kernel._replace(**{dim: getattr(kernel, dim) + size(rng, 8)})
        assert kernel_time_s(larger, chip(name)) >= kernel_time_s(kernel, chip(name)) * (1 - 1e-12)


@pytest.mark.parametrize("name", PRESETS)
def test_cutting_a_kernel_in_two_gains_nothing(name):
    for kernel in random_kernels(4):
        whole = kernel._replace(batch=2 * kernel.batch)
        assert kernel_time_s(whole, chip(name)) < 2 * kernel_time_s(kernel, chip(name))


def test_the_mi300x_reaches_its_measured_half_of_its_peak():
    alone_s = kernel_time_s(LARGE, chip("mi300x"), isolated=True)
    assert kernel_flops(LARGE) / alone_s == pytest.approx(668e12, rel=0.1)


@pytest.mark.parametrize("name", [name for name in PRESETS if name != "mi300x"])
def test_a_preset_reaches_a_usual_share_of_its_peak(name):
    assert chip(name).name == name
    assert 0.55 < share_of_peak(LARGE, chip(name)) < 0.9
    assert 0.35 < share_of_peak(LLAMA, chip(name)) < 0.7


def test_the_peak_paces_large_kernels_and_the_memory_thin_ones():
    usual, slow_math = chip("h100"), chip("h100", "hardware.peak_tflops=494.5")
    slow_memory = chip("h100", "hardware.hbm_gb_per_s=1675")

    def slowdowns(kernel):
        return [
            kernel_time_s(kernel, slow) / kernel_time_s(kernel, usual) for slow in (slow_math, slow_memory)
        ]

    for kernel in (LARGE, LARGE._replace(dtype="fp8"), LLAMA):
        assert slowdowns(kernel) == pytest.approx([2, 1], abs=0.15)
    for kernel in (Gemm(1, 32768, 32768), Stream(1e9), Gemm(8192, 8192, 16, batch=8)):
        assert slowdowns(kernel)[1] > 1.5


def test_one_tile_past_a_full_wave_costs_more_than_its_share():
    a100 = chip("a100")
    full, over = (Gemm(128, 256, 512, batch=a100.compute_units + extra) for extra in (0, 1))
    fast_memory = replace(a100, hbm_gb_per_s=1e6)
    assert kernel_time_s(over, fast_memory) > 1.1 * kernel_time_s(full, fast_memory)


def test_a_weight_gradient_with_few_tiles_is_split_along_k():
    assert share_of_peak(Gemm(512, 512, 2**20), chip("a100")) > 0.6


def test_fp8_pays_for_quantising():
    def speedup(gemm):
        return kernel_time_s(gemm, chip("h100")) / kernel_time_s(gemm._replace(dtype="fp8"), chip("h100"))

    assert 1.2 < speedup(LARGE) < 2
    assert speedup(Gemm(8192, 128, 8192)) < 1


def test_a_chip_without_fp8_refuses_it():
    assert chip("h100").supports("fp8")
    assert chip("a100").supports("fp16")
    assert not chip("a100").supports("fp8")
    with pytest.raises(InputError, match="a100 has no fp8"):
        kernel_time_s(LARGE._replace(dtype="fp8"), chip("a100"))


def test_only_a_short_isolated_gemm_runs_above_the_sustained_clock():
    def gain(gemm):
        return kernel_time_s(gemm, chip("h100")) / kernel_time_s(gemm, chip("h100"), isolated=True)

    assert gain(Gemm(4096, 4096, 4096)) > 1.1
    assert gain(Gemm(32768, 32768, 32768)) == pytest.approx(1, abs=0.001)


def test_attention_flops():
    square = 4 * 32 * 8192**2 * 128
    assert kernel_flops(LLAMA._replace(causal=False)) == square
    assert kernel_flops(LLAMA) == kernel_flops(LLAMA._replace(kv_heads=32, window=10**6)) == square / 2
    assert kernel_flops(LLAMA._replace(backward=True)) == 2.5 * square / 2
    assert kernel_flops(LLAMA._replace(qk_dim=192)) == 1.25 * square / 2
    assert kernel_flops(LLAMA._replace(window=4096)) == 3 / 8 * square


def test_attention_time_follows_the_mask_the_pass_and_the_groups():
    def ratio(**changes):
        return kernel_time_s(LLAMA._replace(**changes), chip("h200")) / kernel_time_s(LLAMA, chip("h200"))

    assert 1.7 < ratio(causal=False) < 2
    assert 2.5 < ratio(backward=True) < 3.2
    assert ratio(window=512) < 0.4
    assert 1 < ratio(kv_heads=32) < 1.2


def test_a_stream_pays_for_each_launch_and_does_no_matrix_work():
    a100 = chip("a100")
    assert kernel_time_s(Stream(0, launches=3), a100) == pytest.approx(3e-6 * a100.stream.launch_us)
    assert 1 < kernel_time_s(Stream(a100.hbm_gb_per_s * 1e9), a100) < 1.5
    assert kernel_flops(Stream(1e9)) == 0
