"""Counted memory: against PyTorch on fake tensors, and each fact about a stack against its arithmetic."""

import pytest

import sweep
from benchmarks.fake_step.trace import head_regathers, predicted_step, traced_step
from simlib import Parallelism
from simlib.spec.fields import GIB
from sweep.config.old_frameworks import complete_framework
from tests.jobs import changed, job_of, run

TITAN = job_of(framework="torchtitan", devices=8, batch=16, model__layers=1, train__seq_len=8192)


@pytest.mark.parametrize(
    ("knobs", "changes"),
    [
        ({"shard_group": 4}, {}),
        ({"kp2": 4, "recompute": "selective"}, {"train__global_batch": 2}),
        ({"recompute": "full"}, {"train__lora_rank": 16, "train__global_batch": 8}),
        ({}, {"framework__chunked_loss": True, "train__global_batch": 8, "train__seq_len": 2048}),
    ],
)
def test_the_peak_and_the_collectives_are_those_of_fsdp2(knobs, changes):
    job = changed(TITAN, **changes).with_layout(Parallelism.filled(zero=3, **knobs))
    traced, ours = traced_step(job), predicted_step(job)
    assert ours.peak_gib == pytest.approx(traced.peak_gib, rel=0.05)
    assert ours.collectives == traced.collectives + head_regathers(job)


def state_bytes_per_param(job, **knobs):
    result = run(job, **knobs)
    return (
        sum(result.memory_gib[part] for part in ("weights", "gradients", "optimizer")) * GIB / result.params
    )


@pytest.mark.parametrize(
    ("framework", "zero", "changes", "expected"),
    [
        ("transformers", 0, {}, 18),
        ("transformers", 2, {}, 2 + 16 / 16),
        ("transformers", 3, {}, 16 / 16),
        ("transformers", 0, {"train__optimizer": "adam_bf16"}, 8),
        ("megatron_deepspeed", 0, {}, 8 + 12 / 16),
        ("megatron_deepspeed", 0, {"train__dtype": "fp16"}, 16),
    ],
)
def test_a_stacks_bytes_for_each_parameter(framework, zero, changes, expected):
    job = job_of(framework=framework, **changes)
    assert state_bytes_per_param(job, zero=zero) == pytest.approx(expected, rel=1e-3)


def test_one_micro_batch_never_holds_its_gradients_beside_all_its_activations():
    job = job_of(framework="transformers", devices=1, batch=1)
    long, short = (run(changed(job, train__seq_len=tokens)).memory_gib for tokens in (8192, 256))
    assert long["gradients"] == 0 < long["activations"] and short["activations"] == 0 < short["gradients"]
    assert run(changed(job, train__global_batch=2)).memory_gib["gradients"] == short["gradients"]


def test_a_compiler_fuses_the_activated_gate_away():
    eager, compiled = (run(changed(TITAN, framework__compiled=each)).memory_gib for each in (False, True))
    assert eager["activations"] - compiled["activations"] == pytest.approx(8192 * 14336 * 2 / GIB)


def test_a_stack_that_weighs_the_experts_outputs_saves_them():
    job = job_of("qwen3_30b_a3b", framework="torchtitan", routing__skew=0.0, train__seq_len=4096)
    kept, fused = (run(changed(job, framework__memory__expert_output_bytes=size)) for size in (4, 0))
    saved_gib = kept.memory_gib["activations"] - fused.memory_gib["activations"]
    assert saved_gib == pytest.approx(48 * 4096 * 8 * 2048 * 4 / GIB)


def test_a_retired_constant_is_kept_and_ignored_with_one_warning():
    with pytest.warns(UserWarning, match="ignores framework.memory.saved_factor, logit_bytes") as caught:
        job = sweep.load_job("framework.memory.saved_factor=2", "framework.memory.logit_bytes=9")
    assert len(caught) == 1 and job.framework.memory.saved_factor == 2
    assert run(job).memory_gib == run(sweep.load_job()).memory_gib


@pytest.mark.parametrize(
    "stack", ["megatron", "megatron_legacy", "nanotron", "fsdp", "torchtitan", "generic"]
)
def test_a_file_that_was_calibrated_before_gets_the_counts_of_its_stack(stack):
    preset = job_of(framework=stack).framework
    rules = {name: getattr(preset.launch, name) for name in ("ulysses_copies_kv", "interleaved_pair")}
    schedules = None if stack == "generic" else list(preset.launch.schedules)
    rules |= {"paired_shards": preset.launch.paired_shards, "schedules": schedules}
    old = {"launch": rules, "memory": {"runtime_gib": 3.0}}
    complete_framework({"framework": old})
    assert old["memory"]["runtime_gib"] == 3 and tuple(old["memory"]["keeps"]) == preset.memory.keeps
    assert old["memory"]["loss_peak_bytes"] == preset.memory.loss_peak_bytes
