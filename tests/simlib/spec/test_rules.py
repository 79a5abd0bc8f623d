import re

import pytest

from simlib import InputError
from simlib.spec.parallelism import Parallelism
from tests.jobs import job_of, run


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"kp2": 7}, "1·7·1 does not divide devices=48"),
        ({"kp2": 5}, "kp2=4 or 8"),
        ({"kp2": 6}, "32 attention heads"),
        ({"kp1": 3}, "seq_len=8192"),
        ({"kp1": 3, "split": "CR"}, "hidden=4096"),
        ({"kp1": 8, "kp2": 2, "micro_batch": 5}, "micro_batch=4 or 8"),
        ({"vpp": 2}, "more than one stage"),
        ({"pp": 4, "vpp": 9}, "vpp=8"),
        ({"pp": 4, "vpp": 2, "schedule": "1f1b"}, "needs 1 chunks"),
        ({"pp": 4, "schedule": "interleaved"}, "at least 2"),
        ({"pp": 4, "schedule": "1fb"}, "did you mean 1f1b"),
        ({"pp": 4, "stages": (16, 16)}, "lists 2 virtual stages"),
        ({"pp": 2, "stages": (16, 15)}, "adds up to 31"),
        ({"pp": 3, "stages": (16, 0, 16)}, "empty"),
        ({"recompute_layers": 2}, "needs recompute"),
        ({"ep": 2}, "no experts"),
    ],
)
def test_a_broken_rule_is_named_with_its_numbers(knobs, words):
    result = run(job_of(devices=48, batch=96), **knobs)
    assert result.status == "invalid" and words in result.reason


def test_every_suggested_value_works():
    job, suggestions = job_of(devices=48, batch=96), 0
    for knobs in (
        {"kp2": 5},
        {"pp": 5, "kp2": 2},
        {"micro_batch": 3},
        {"pp": 8, "vpp": 7},
        {"kp1": 6, "kp2": 2},
    ):
        mends = run(job, **knobs).reason.split("the nearest that work: ")[1]
        for knob, values in re.findall(r"(\w+)=(\d+(?: or \d+)?)", mends):
            for value in values.split(" or "):
                assert run(job, **knobs | {knob: int(value)}).status != "invalid"
                suggestions += 1
    assert suggestions >= 5


@pytest.mark.parametrize("knobs", [{"pp": 16}, {"pp": 8, "vpp": 2}, {"pp": 4, "stages": (0, 16, 16, 0)}])
def test_short_and_lopsided_pipelines_are_valid(knobs):
    assert run(job_of(batch=4), **knobs).status != "invalid"


def test_a_malformed_model_is_refused():
    with pytest.raises(InputError, match="kv_heads=5"):
        run(job_of(model__kv_heads=5))


@pytest.mark.parametrize(
    ("framework", "knobs", "words"),
    [
        ("megatron", {"split": "CR", "kp1": 2, "kp2": 2}, "split=CR"),
        ("megatron", {"pp": 8, "vpp": 2, "micro_batch": 8}, "divide the 4 micro-batches"),
        ("megatron", {"pp": 2, "zero": 3}, "zero=3 with a pipeline"),
        ("megatron_legacy", {"pp": 2, "stages": (17, 15)}, "same number of layers"),
        ("mindspeed", {"split": "CR", "kp2": 4}, "at least 2"),
        ("mindspeed", {"kp2": 16}, "8 kv_heads"),
        ("fsdp", {"kp2": 2}, "tensor parallelism"),
    ],
)
def test_what_cannot_be_launched_is_still_simulated(framework, knobs, words):
    result = run(job_of(framework=framework), **knobs)
    assert result.step_time_s > 0 and words in result.unlaunchable
    assert run(job_of(), **knobs).unlaunchable is None


@pytest.mark.parametrize("knobs", [{"tpp": 4}, {"zero": 5}, {"recompute": "Full"}])
def test_a_mistyped_knob_is_refused_in_python_too(knobs):
    with pytest.raises(InputError, match=next(iter(knobs))):
        Parallelism.filled(**knobs)
