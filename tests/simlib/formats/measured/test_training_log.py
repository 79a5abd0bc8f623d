import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tqdm import tqdm

from simlib.formats.measured.training_log import Measured, measured_in

TIMES_S = [30.0, 5.0, 2.0, 2.5, 1.5]


def megatron(first=1, every=1, unit="ms"):
    return "".join(
        f" [2026-01-01 00:00:00] iteration {first + every * index:8}/  100 | consumed samples: 8 | "
        f"elapsed time per iteration ({unit}): {time_s * (1e3 if unit == 'ms' else 1):.1f} | lm loss: 1.0 |\n"
        for index, time_s in enumerate(TIMES_S)
    )


def stamped(line):
    """Two ranks report each step, the second a little later."""
    ends_s = [sum(TIMES_S[: index + 1]) for index in range(len(TIMES_S))]
    return "".join(
        line.format(stamp=f"2026-01-01 00:00:{end_s + late_s:06.3f}".replace(".", ","), step=step) + "\n"
        for step, end_s in enumerate(ends_s, 1)
        for late_s in (0, 0.01 * step)
    )


LOGS = {
    "Megatron": (
        megatron()
        + "[Rank 0] (after 1 iterations) memory (MB) | allocated: 1.0 | max allocated: 2048.0 | reserved: 9",
        "allocated",
    ),
    "a resumed run": (megatron(first=501) + "(MB) | max allocated: 2048", "allocated"),
    "Megatron-DeepSpeed": (megatron(unit="s") + "(MB) | max allocated: 2048", "allocated"),
    "torchtitan": (
        stamped(
            "[rank0]:[titan] {stamp} - root - INFO - \x1b[31mstep: {step:2}  \x1b[32mloss:  8.1  "
            "\x1b[36mmemory:  2.00GiB(2.5%)  \x1b[34mtps: 1,234"
        ),
        "reserved",
    ),
    "DeepSpeed": (
        stamped(
            "[{stamp}] [INFO] [timer.py:288:stop] epoch=0/micro_step=4/global_step={step}, "
            "RunningAvgSamplesPerSec=4.0, CurrSamplesPerSec=4.0, MemAllocated=1.0GB, MaxMemAllocated=2.0GB"
        ),
        "allocated",
    ),
    "our train.py": (
        "".join(f"step {step}: {s:.3f} s, peak memory 2.00 GiB\n" for step, s in enumerate(TIMES_S, 1)),
        "reserved",
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_its_steady_step_and_its_peak(name):
    text, kind = LOGS[name]
    assert measured_in(text) == Measured(step_time_s=2.0, peak_memory_gib=2.0, memory_kind=kind)
    assert measured_in(text.replace(" ", "\xa0")) == measured_in(text)


def test_one_report_of_many_steps_holds_the_whole_warm_up():
    assert measured_in(megatron(first=10, every=10)).step_time_s == 2.25


def test_the_trainers_bar_is_told_from_those_of_loading_and_evaluating():
    def bar(total, first_s, step_s, title=None):
        frames = (
            tqdm.format_meter(n, total, first_s + n * step_s, prefix=title) for n in range(1, total + 1)
        )
        return "".join(f"\r{frame}" for frame in frames) + "\n"

    log = bar(4, 0, 500, "Loading checkpoint shards") + bar(50, 60, 3) + bar(40, 0, 1)
    log += "  before_init_mem_gpu        =      512MB\n  train_mem_gpu_alloc_delta  =      512MB\n"
    log += "  train_mem_gpu_peaked_delta =     1024MB\n"
    expected = Measured(step_time_s=3.0, peak_memory_gib=2.0, memory_kind="allocated")
    assert measured_in(log) == measured_in(io.StringIO(log, newline=None).read()) == expected


@pytest.mark.parametrize(
    "line", ["torch.OutOfMemoryError: CUDA out of memory. Tried", "RuntimeError: NPU out of memory. Tried"]
)
def test_running_out_of_memory_is_read(line):
    assert measured_in(megatron() + line).out_of_memory
    assert not measured_in("hint: lower the batch if you run out of memory").out_of_memory


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(LOGS)),
    st.integers(0, 600),
    st.integers(0, 30),
    st.text("0123456789:.,e-/ \n", max_size=20),
)
def test_a_damaged_log_gives_a_positive_time_or_none(name, start, cut, noise):
    text = LOGS[name][0]
    time_s = measured_in(text[:start] + noise + text[start + cut :]).step_time_s
    assert time_s is None or 0 < time_s < float("inf")
