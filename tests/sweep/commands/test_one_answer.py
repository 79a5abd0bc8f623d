"""The terminal, the page, the launch script and MLflow give one recommendation."""

import csv
import json
import re
import shutil
from contextlib import contextmanager
from html import unescape
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from sweep.tracking import TrackingSettings, server
from sweep.tracking.store import Store
from tests import support

DENSE = ["model.layers=8", "train.seq_len=2048", "parallelism.offload=none", "parallelism.split=RC"]
PLAIN = [*DENSE, "parallelism.tp=1", "parallelism.cp=1", "parallelism.pp=1", "search=exhaustive"]
MOE = ["experiment=demo_moe", "parallelism.tp=1", "parallelism.cp=1", "parallelism.etp=1", "parallelism.pp=1"]
MOE += ["parallelism.zero=1", "parallelism.offload=none", "parallelism.micro_batch=1"]


def answer(folder, *words):
    """Run a command in a folder, and return what each of its outputs says."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.setenv("COLUMNS", "80")
        # These plots take seconds, and have tests of their own.
        patch.setattr("sweep.report.ranking_plots.draw_ranking", lambda *_: [])
        patch.setattr("sweep.report.study_plots.draw_study", lambda *_: None)
        done = support.run_cli(*words, "format=table", "output_dir=out")
        assert done.code == 0, done.stderr
        client = Store(TrackingSettings()).client if "tracking=mlflow" in words else None
    out = folder / "out"
    html = (out / "report.html").read_text(encoding="utf-8")
    return SimpleNamespace(
        out=out,
        terminal=done.stdout,
        notes=done.stderr,
        opening=" ".join(done.stdout.partition("\n\n")[0].split()),
        html=html,
        page=" ".join(unescape(re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", " ", html)).split()),
        named_on_page=re.search(r'<p class="name">(.*)</p>', html)[1],
        recommended=json.loads((out / "recommended/result.json").read_text()),
        row=next(row for row in rows_of(out / "ranking.csv") if row["recommended"] == "True"),
        client=client,
        parent=client and client.get_run(re.search(r"/runs/(\w+)", done.stderr)[1]),
    )


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def with_store(folder, database):
    (folder / "outputs").mkdir()
    shutil.copy(database, folder / "outputs")
    return folder


@pytest.fixture(scope="module")
def searched(tmp_path_factory, empty_database):
    folder = with_store(tmp_path_factory.mktemp("search"), empty_database)
    job = [*DENSE, "devices=8", "train.global_batch=16", "parallelism.zero=1", "parallelism.recompute=none"]
    run = ["tokens=1e10", "price_per_device_hour=2"]
    return answer(folder, "search", *job, *run, "search=random", "search.trials=2", "tracking=mlflow")


@pytest.fixture(scope="module")
def schedules(tmp_path_factory, empty_database):
    """A grid whose fastest layout runs out of memory, and whose next cannot be launched."""
    folder = with_store(tmp_path_factory.mktemp("grid"), empty_database)
    job = ["hardware=a100_40gb", "devices=8", "train.global_batch=16", "train.seq_len=4096"]
    knobs = ["pp=4", "zero=1", "schedule=1f1b,zb_h1", "recompute=none,full"]
    return answer(folder, "simulate", "-m", *job, *(f"parallelism.{k}" for k in knobs), "tracking=mlflow")


def test_the_link_leads_to_the_ten_best_with_their_days_and_cost(searched):
    link = searched.parent.data.tags["mlflow.note.content"].removesuffix(")")
    runs = map(searched.client.get_run, json.loads(parse_qs(link.partition("?")[2])["runs"][0]))
    names = ("step_time_s", "whole_run.days", "whole_run.cost")
    top = json.loads((searched.out / "result.json").read_text())["top"]
    assert len(top) == 10
    assert [[run.data.metrics[name] for name in names] for run in runs] == [
        [each["step_time_s"], each["days"], each["cost"]] for each in top
    ]


@pytest.mark.parametrize("command", ["searched", "schedules"])
def test_every_output_names_the_same_layout(request, command):
    said = request.getfixturevalue(command)
    layout, script = said.recommended["parallelism"], (said.out / "launch.sh").read_text()
    assert said.named_on_page == said.parent.data.tags["recommended"]
    assert said.named_on_page.split()[0] == said.row["layout"]
    assert said.opening.startswith("Recommended: ") and f"data parallel {layout['dp']}" in said.opening
    assert f"Step {said.recommended['step_time_s']:#.4g} s" in said.opening
    assert said.opening.endswith("Next bash out/launch.sh")
    for flag, knob in {"tensor-model-parallel": "kp2", "pipeline-model-parallel": "pp"}.items():
        assert f"--{flag}-size {layout[knob]} " in script
    assert script in unescape(said.html)


def test_a_search_is_readable_at_80_columns(searched):
    assert max(map(len, searched.terminal.splitlines())) <= 80
    assert "Failures and checkpoints are not counted" in searched.opening


def test_a_grids_page_has_days_cost_the_cheapest_and_each_rows_own_band(tmp_path):
    prices = ["price_per_device_hour.h100=9", "price_per_device_hour.ascend_910b=1", "tokens=1e11"]
    said = answer(
        tmp_path, "search", "-m", *PLAIN, "train.global_batch=16", "hardware=h100,ascend_910b", *prices
    )
    assert "Soonest done: 8 × h100." in said.page and "Cheapest: 8 × ascend_910b." in said.page
    bands = set()
    for number, hardware in enumerate(["h100", "ascend_910b"]):
        job = json.loads((said.out / f"{number}/recommended/result.json").read_text())
        bands.add(band := f"{job['step_time_band_s'][1] / job['step_time_s'] - 1:.0%}")
        figures = rf"{job['days']:#.4g} ± {band} {job['device_hours']:,.0f} {job['cost']:,.0f}"
        assert re.search(rf"8 × {hardware} \S+ {figures}", said.page)
    assert len(bands) == 2


def test_of_two_batches_the_one_that_ends_sooner_is_recommended(tmp_path):
    said = answer(tmp_path, "search", "-m", *PLAIN, "train.global_batch=16,512", "tokens=1e11")
    small, large = rows_of(said.out / "sizing.csv")
    assert float(small["step_time_s"]) < float(large["step_time_s"])
    assert float(small["days"]) > float(large["days"]) == said.recommended["days"]
    assert "batch 512 ×" in said.opening and said.named_on_page.endswith("global_batch=512")
    assert "--global-batch-size 512" in (said.out / "launch.sh").read_text()


def test_a_layout_that_cannot_be_launched_is_passed_over(schedules):
    assert [row["schedule"] for row in rows_of(schedules.out / "ranking.csv")][:2] == ["zb_h1", "1f1b"]
    assert (schedules.row["schedule"], schedules.recommended["unlaunchable"]) == ("1f1b", None)
    for text in (schedules.opening, schedules.page, schedules.parent.data.tags["why_not_fastest"]):
        assert "The fastest layout cannot be launched" in text


def test_the_demo_shows_which_expert_goes_where(tmp_path):
    said = answer(tmp_path, "search", *MOE, "search=exhaustive")
    placement = json.loads((said.out / "best/expert_map.json").read_text())["placement"]
    cells = re.findall(r'class="text slots">(.*?)<', said.html)
    assert " ".join(cells).split() == [str(expert) for layer in placement for expert in layer]
    assert said.row["placement"] == "contiguous" and "made-up loads" in said.opening


def test_a_grid_recommends_no_placement_for_made_up_loads(tmp_path):
    said = answer(tmp_path, "simulate", "-m", *MOE, "parallelism.placement=global,contiguous")
    assert (said.row["rank"], said.row["placement"]) == ("2", "contiguous")
    assert "made-up loads" in said.page and "expert_map" not in (said.out / "launch.sh").read_text()


def test_each_row_has_its_own_ep_and_no_two_look_the_same(tmp_path):
    job = ["model=qwen3_30b_a3b", "model.layers=4", "hardware=h100", "devices=16", "train.global_batch=32"]
    said = answer(tmp_path, "search", *job, *PLAIN[2:], "parallelism.ep=[1,2,4]", "parallelism.zero=1")
    above, below = re.split("─+\n", said.terminal)
    headings = above.splitlines()[-1].split()
    table = re.split(r"\n(?= {0,2}[*≈]?\d)", below.partition("\n\n")[0])
    ranking = rows_of(said.out / "ranking.csv")
    assert [row.split()[headings.index("ep")] for row in table] == [row["ep"] for row in ranking]
    assert len({tuple(row.split()[1:]) for row in table}) == len(table) > 3
    assert "ep=" not in said.terminal


def test_sorted_by_step_time_mlflow_has_a_layout_that_fits_on_top(schedules):
    info = schedules.parent.info
    runs = schedules.client.search_runs(
        [info.experiment_id], f"tags.mlflow.parentRunId = '{info.run_id}'", order_by=["metrics.step_time_s"]
    )
    assert [run.data.tags["status"] for run in runs] == ["ok", "ok", "oom", "oom"]
    assert runs[-1].data.metrics["step_time_s_if_it_fit"] < runs[0].data.metrics["step_time_s"]
    names = {run.info.run_name for run in runs}
    assert len(names) == 4 and sum(name.endswith("(out of memory)") for name in names) == 2


def test_the_ui_names_its_store_and_says_if_it_is_empty(store, monkeypatch, capsys):
    @contextmanager
    def ui_that_ends(*_):
        yield SimpleNamespace(wait=lambda: 0)

    def notes():
        server.serve(TrackingSettings())
        return " ".join(capsys.readouterr().err.split())

    monkeypatch.setattr(server, "running_ui", ui_that_ends)
    assert str(Path("outputs/mlflow.db").resolve()) in (first := notes()) and "empty" in first
    store.client.create_run(store.experiment_id("shardsweep"))
    assert "no runs" in first and "no runs" not in notes()
