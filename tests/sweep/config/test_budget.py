import random
from dataclasses import replace

import pytest

from simlib import Parallelism, Result
from sweep.config.budget import Budget
from sweep.config.keys import Downtime

RESULT = Result(status="ok", parallelism=Parallelism(), tokens_per_s=1e6, trainable_params=10**11)
DEVICES, WRITE_S = 1000, 140


def figures(downtime):
    budget = Budget(hardware="h100", devices=DEVICES, tokens=1e12, price_per_device_hour=2, downtime=downtime)
    return budget.figures(RESULT)


def played_out_s(work_s, interval_s, between_s, restart_s):
    """Return the time of a run whose failures are drawn at random. A restart can fail too."""
    draw, wall_s, intervals = random.Random(0), 0.0, 400_000
    for _ in range(intervals):
        needed_s = interval_s + WRITE_S
        while (failure_s := draw.expovariate(1 / between_s)) < needed_s:
            wall_s += failure_s
            needed_s = restart_s + interval_s + WRITE_S
        wall_s += needed_s
    return wall_s * work_s / (intervals * interval_s)


@pytest.mark.parametrize(("mtbf_hours", "interval_s"), [(50_000, None), (1000, None), (1000, 2000)])
def test_days_with_failures_agree_with_runs_played_out(mtbf_hours, interval_s):
    said = figures(Downtime(device_mtbf_hours=mtbf_hours, write_gb_per_s=10, interval_s=interval_s))
    wall_s = played_out_s(1e6, said["checkpoint_interval_s"], mtbf_hours * 3600 / DEVICES, restart_s=600)
    assert said["downtime_share"] == pytest.approx(1 - 1e6 / wall_s, rel=0.03)
    assert said["days"] * (1 - said["downtime_share"]) == pytest.approx(figures(None)["days"])
    assert said["cost"] == pytest.approx(said["days"] * 24 * DEVICES * 2)


@pytest.mark.parametrize("mtbf_hours", [50_000, 1000, 50])
def test_no_other_interval_ends_sooner(mtbf_hours):
    downtime = Downtime(device_mtbf_hours=mtbf_hours, write_gb_per_s=10)
    best = figures(downtime)
    for factor in (0.5, 0.95, 1.05, 2):
        other = replace(downtime, interval_s=factor * best["checkpoint_interval_s"])
        assert figures(other)["days"] > best["days"]


def test_downtime_is_reported_repeats_and_is_checked(run_cli):
    words = ["simulate", "parallelism=fsdp", "downtime.device_mtbf_hours=5000", "downtime.write_gb_per_s=1"]
    first = run_cli(*words, "tokens=1e10").result
    assert first["downtime_share"] > 0
    assert run_cli("simulate", *first["overrides"]).result["days"] == first["days"]
    assert "tokens=" in run_cli(*words).refusal()
    assert "write_gb_per_s" in run_cli(*words[:-1], "tokens=1e10").refusal()
    assert "would fail every" in run_cli(*words, "tokens=1e10", "downtime.device_mtbf_hours=0.01").refusal()
