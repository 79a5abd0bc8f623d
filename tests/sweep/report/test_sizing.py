import csv
from pathlib import Path

import pytest
from matplotlib.image import imread

JOB = ["train.global_batch=16", "train.seq_len=2048"]
GRID = ["search", "-m", *JOB, "search=exhaustive", "parallelism.tp=1", "parallelism.cp=1", "parallelism.pp=1"]
RUN = ["tokens=1e9", "price_per_device_hour.a100=1", "price_per_device_hour.h100=3"]


def test_a_grid_gives_each_cluster_its_days_and_cost(run_cli):
    done = run_cli(
        *GRID,
        *RUN,
        "hardware=h100",
        "devices=1,8",
        "parallelism.offload=none",
        "output_dir=out",
        "plots=false",
    )
    small, large = csv.DictReader(Path("out/sizing.csv").read_text().splitlines())
    assert (small["status"], small["days"], done.objects[0]["cost"]) == ("oom", "", None)
    assert "GiB" in small["reason"]
    best = done.objects[1]["best"]
    hours = 1e9 / (16 * 2048) * best["step_time_s"] / 3600
    for name, value in {"days": hours / 24, "device_hours": 8 * hours, "cost": 8 * hours * 3}.items():
        assert float(large[name]) == best[name] == pytest.approx(value)


def test_the_table_and_the_plot(run_cli, monkeypatch):
    for slow in ("write_ranking", "write_report"):
        monkeypatch.setattr(f"sweep.commands.job_grid.{slow}", lambda *_, **__: None)
    words = ["simulate", "-m", *JOB, "parallelism=fsdp", "hardware=a100,h100", *RUN, "format=table"]
    done = run_cli(*words, "price_per_device_hour.h100=30", "output_dir=out")
    assert "Each cluster, for 1e+09 tokens" in done.stdout
    assert "Soonest done: 8 × h100" in done.stdout and "Cheapest: 8 × a100" in done.stdout
    assert imread("out/sizing.png").std() > 0.05


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tokens=0"], "tokens=0: should be greater than 0"),
        (["tokens=15T"], "tokens=15T: should be a valid number"),
        (["price_per_device_hour=2"], "tokens=15e12"),
        (["tokens=1e9", "price_per_device_hour=-2"], "greater than 0"),
        (["tokens=1e9", "price_per_device_hour.a100=1"], "add price_per_device_hour.h100="),
    ],
)
def test_a_bad_value_is_refused_before_any_job(run_cli, words, message):
    assert message in run_cli(*GRID, "hardware=a100,h100", *words).refusal()
    assert not Path("outputs").exists()
