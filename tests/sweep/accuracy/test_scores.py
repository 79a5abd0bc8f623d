import pytest

from simlib.spec.result import Result
from sweep import load_job
from sweep.accuracy.measurements import Sample
from sweep.accuracy.scores import memory_errors, oom_mistakes, regrets, score, worst_rows

JOB = load_job("framework=generic")


def pair(predicted_s, measured_s, status="ok", micro_batch=1, **cells):
    job = JOB.with_layout(JOB.parallelism.but(micro_batch=micro_batch))
    sample = Sample(
        line=2, work=job, hardware=JOB.hardware, framework=job.framework, step_time_s=measured_s, **cells
    )
    result = Result(status=status, parallelism=JOB.parallelism, step_time_s=predicted_s, peak_memory_gib=55)
    return sample, result


def test_a_headline_weighs_sources_alike():
    scores = score([pair(11, 10, source="big")] * 9 + [pair(7, 10), pair(1, None)])
    assert scores.time["a100 generic"] == pytest.approx((1, 30, -30))
    headlines = scores.headlines()
    assert (headlines["time_error_percent"], headlines["time_bias_percent"]) == pytest.approx((20, -10))
    assert headlines["regret_percent"] is None


def test_a_missing_prediction_is_wholly_wrong():
    assert score([pair(None, 10, "invalid")]).headlines()["time_error_percent"] == 100


@pytest.mark.parametrize("sweep", ["named", ""])
def test_regret_gives_a_tie_to_the_slower_and_ranks_an_oom_last(sweep):
    runs = [(1, 10, "oom"), (2, 12, "ok"), (2, 15, "ok"), (3, 11, "ok"), (4, 20, "ok")]
    pairs = [pair(*run, 2**index, source="s", sweep=sweep) for index, run in enumerate(runs)]
    assert regrets(pairs, 1) == pytest.approx({"s": 50})
    assert regrets(pairs, 3) == pytest.approx({"s": 10})
    assert regrets(pairs[:4], 1) == {}


def test_only_allocated_memory_is_scored():
    kinds = {"allocated": 50, "reserved": 70, None: 80}
    pairs = [pair(1, 1, source="s", memory_kind=kind, peak_memory_gib=gib) for kind, gib in kinds.items()]
    assert memory_errors(pairs)["s"] == pytest.approx((1, 10, 10))


def test_a_row_that_was_never_run_is_no_oom_mistake():
    failed = [pair(1, None, status, oom=True) for status in ("ok", "oom", "oom")]
    others = [pair(1, 1, "oom"), pair(1, None, "ok", oom=False), pair(1, None, "oom")]
    assert oom_mistakes(failed + others) == ((1, 3), (1, 2))


def test_the_worst_row_is_off_by_the_largest_factor():
    pairs = [pair(11, 10), pair(20, 10), pair(3, 10), pair(99, None)]
    assert worst_rows(pairs, 2) == [pairs[2], pairs[1]]
