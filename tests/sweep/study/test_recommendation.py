from dataclasses import replace

import pandas
import pytest

import sweep
from simlib import InputError, Parallelism, Result
from sweep.study.recommendation import recommend


def timed(step_time_s, status="ok", unlaunchable=None, **knobs):
    return Result(
        status=status,
        parallelism=Parallelism.filled(**knobs),
        step_time_s=step_time_s,
        step_time_error=0.2,
        too_close_within=0.05,
        unlaunchable=unlaunchable,
    )


@pytest.mark.parametrize(
    ("fastest", "why"),
    [
        (timed(0.5, "oom"), None),
        (timed(0.5, unlaunchable="no such flag"), "cannot be launched: no such flag"),
        (timed(0.5, ep=2, placement="global"), "made-up loads"),
        (
            timed(0.9, split="CR", kp1=2),
            "lead of 11.1% is within its uncertainty of 20%",
        ),
        (timed(0.9, pp=2, schedule="zb_v"), "schedule=zb_v"),
        (timed(0.96, offload="optimizer"), "within its uncertainty of 5%"),
    ],
)
def test_what_is_passed_over_and_why(entry_job, fastest, why):
    chosen, reason = recommend(entry_job, [timed(1.1), usual := timed(1.0, tp=2), fastest])
    assert chosen is usual
    assert why in reason if why else reason is None


@pytest.mark.parametrize(
    "fastest", [timed(0.99), timed(0.8, split="CR", kp1=2), timed(0.9, offload="optimizer")]
)
def test_the_fastest_stays_if_it_is_well_measured_or_far_ahead(entry_job, fastest):
    assert recommend(entry_job, [timed(1.0, tp=2), fastest]) == (fastest, None)


def test_of_the_close_layouts_the_best_measured_is_chosen(entry_job):
    results = [
        timed(1.0, split="CR", kp1=2, offload="optimizer"),
        timed(1.01, offload="optimizer"),
        timed(1.1),
    ]
    assert recommend(entry_job, results).result is results[2]


@pytest.mark.parametrize(
    ("words", "zero"),
    [("model=mixtral_8x7b", 1), ("model=mixtral_8x7b framework=torchtitan", 3), ("model=llama3_8b", 3)],
)
def test_megatrons_experts_keep_to_zero_1_unless_sharding_is_far_ahead(words, zero):
    job, usual = sweep.load_job(*words.split()), timed(1.0, zero=1)
    assert recommend(job, [timed(0.9, zero=3), usual]).result.parallelism.zero == zero
    assert recommend(job, [timed(0.5, zero=3), usual]).result.parallelism.zero == 3


def test_a_placement_is_recommended_for_the_users_own_loads():
    job, placed = sweep.load_job("experiment=demo_moe"), timed(0.9, ep=8, placement="global")
    assert recommend(job, [placed]).result is None
    assert recommend(replace(job, routing=replace(job.routing, is_sample=False)), [placed]).result is placed


def test_layouts_take_and_give_tp_and_cp():
    layout = Parallelism.filled(tp=4, cp=2)
    assert layout == Parallelism.filled(kp2=4, kp1=2)
    assert (layout.tp, layout.cp, layout.but(tp=8).kp2) == (4, 2, 8)
    assert (layout.but(split="CR").tp, layout.but(split="CR").cp) == (8, 1)
    with pytest.raises(InputError, match="name one knob"):
        Parallelism.filled(tp=4, kp2=2)


def test_a_search_gives_rows_for_pandas():
    job = sweep.load_job("model.layers=4", "devices=4", "train.global_batch=8", "parallelism.offload=none")
    found = sweep.search(job, sweep.SearchSettings(sampler="exhaustive"))
    frame = pandas.DataFrame(found.rows())
    assert list(frame.step_time_s) == [result.step_time_s for result in found.top]
    assert set(frame.tp * frame.cp * frame.pp * frame.dp) == {4}
    assert list(frame[frame.recommended].step_time_s) == [found.recommended.step_time_s]
