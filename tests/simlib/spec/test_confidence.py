from dataclasses import replace
from pathlib import Path

import sweep
from simlib.floor import usable_gib
from tests.jobs import changed, job_of, run

EXHAUSTIVE = sweep.SearchSettings(sampler="exhaustive")


def test_what_no_run_covers_is_named_and_has_a_wider_band():
    job = job_of(hardware="h100", framework="megatron")
    covered, two_d, other_chip = (
        run(job),
        run(job, split="CR", kp1=2, kp2=2),
        run(changed(job, hardware__chip="new")),
    )
    assert (
        covered.unvalidated is None
        and "CR" in two_d.unvalidated
        and "megatron on h100" in other_chip.unvalidated
    )
    least = job.framework.accuracy.unvalidated_error
    assert 0 < covered.step_time_error < least <= min(two_d.step_time_error, other_chip.step_time_error)


def test_a_search_leaves_the_memory_error_free():
    job = job_of(framework="megatron", framework__accuracy__memory_error=0.6)
    assert sweep.search(job, EXHAUSTIVE).best.peak_memory_gib <= usable_gib(job) - 0.6 * job.hardware.hbm_gib


def test_a_narrow_win_for_cr_comes_with_the_best_rc_layout():
    job = job_of(devices=4, choices=(("split", ("CR",)), ("kp1", (2,)), ("kp2", (2,))))
    found = sweep.search(job, EXHAUSTIVE)
    assert (found.best.parallelism.split, found.best_rc.parallelism.split) == ("CR", "RC")
    assert sweep.search(replace(job, choices=job.choices[1:]), EXHAUSTIVE).best_rc is None


def test_the_ranking_marks_what_is_too_close(run_cli):
    words = (
        "search",
        "devices=16",
        "search=exhaustive",
        "plots=false",
        "framework.accuracy.ranking_error=0.02",
    )
    found = run_cli(*words).result
    best_s, (low_s, high_s) = found["best"]["step_time_s"], found["best"]["step_time_band_s"]
    assert low_s < best_s < high_s
    close = [
        rank for rank, result in enumerate(found["top"]) if rank and result["step_time_s"] <= 1.02 * best_s
    ]
    assert found["too_close"] == close and 0 < len(close) < 9
    assert "≈2" in run_cli(*words, "format=table").stdout


def test_a_band_widens_with_exposed_traffic_experts_and_a_cluster_beyond_the_measured_ones():
    job = job_of(hardware="h100", framework="megatron", framework__accuracy__most_devices=16, batch=1024)
    slow = changed(job, hardware__inter_node_gbit_per_device=1.0)
    others = (slow, changed(job, devices=64), changed(job, model__experts=8))
    assert run(job).step_time_error < min(run(each).step_time_error for each in others)


def test_three_runs_of_ones_own_narrow_the_band(run_cli):
    runs = Path(__file__).parents[3] / "examples/calibrate/runs.csv"
    fitted = run_cli("calibrate", f"table={runs}").result["overrides"]
    before, after = (
        run_cli("simulate", "hardware=h100", "devices=16", *words).result for words in ([], fitted)
    )
    (low_s, high_s), (our_low_s, our_high_s) = before["step_time_band_s"], after["step_time_band_s"]
    assert our_high_s / our_low_s < high_s / low_s and after["unvalidated"] is None
    shipped, ours = (sweep.load_job("hardware=h100", *words).framework.accuracy for words in ([], fitted))
    assert ours.dense_error <= shipped.dense_error and ours.experts_error == shipped.experts_error
    assert ours.traffic_error == 0 < shipped.traffic_error
