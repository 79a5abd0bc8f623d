import csv
import shlex
import shutil
from pathlib import Path

import pytest

SMALL = ["devices=16", "train.global_batch=32", "parallelism.tp=4", "parallelism.zero=1"]
EXPERIMENT = """# @package _global_
defaults:
  - override /hardware: ours
  - override /search: random
devices: 16
framework: {fused_norm: false}
parallelism: {tp: 2}
search: {trials: 3}
"""


@pytest.fixture
def own(run_cli):
    """A config folder, and the words that use it."""
    for name, text in {
        "hardware/ours.yaml": "defaults: [h100, _self_]\nname: our cluster\npeak_tflops: 500\n",
        "experiment/mine.yaml": EXPERIMENT,
        "experiment/grid.yaml": "# @package _global_\nhydra: {sweeper: {params: {parallelism.tp: '2,4'}}}\n",
    }.items():
        Path("my conf", name).parent.mkdir(parents=True, exist_ok=True)
        Path("my conf", name).write_text(text)
    return ["--config-dir", "my conf", "experiment=mine", "parallelism.pp=2", "output_dir=é [a=1]"]


def test_a_table_and_a_run_folder(run_cli):
    done = run_cli("simulate", *SMALL, "format=table")
    assert "Step time" in done.stdout
    (folder,) = Path("outputs").iterdir()
    assert {path.name for path in folder.iterdir()} >= {"job.yaml", "result.json", "stages.csv"}


def test_out_of_memory_is_an_answer_and_invalid_is_not(run_cli):
    assert run_cli("simulate", "model=llama3_70b").result["status"] == "oom"
    assert "kp2" in run_cli("simulate", "parallelism.tp=3").refusal()


def test_an_output_dir_that_cannot_be_made(run_cli):
    Path("file").touch()
    assert "output_dir" in run_cli("simulate", "output_dir=file/run").refusal()


def test_overrides_repeat_a_result_from_another_folder(run_cli, own, monkeypatch):
    first = run_cli("simulate", *own).result
    assert "framework.fused_norm=false" in first["overrides"]
    assert not [word for word in first["overrides"] if word.startswith(("search", "output", "experiment"))]
    monkeypatch.chdir("my conf")
    assert run_cli("simulate", *first["overrides"]).result == first


def test_a_job_file_outlives_the_presets_that_made_it(run_cli, own):
    first = run_cli("simulate", *own).result
    Path("my conf/hardware/ours.yaml").write_text("name: edited\n")
    again = run_cli("simulate", "job=é [a=1]/job.yaml")
    assert "ours.yaml has changed" in again.stderr
    shutil.rmtree("my conf")
    assert again.result["step_time_s"] == first["step_time_s"]
    assert run_cli("simulate", *again.result["overrides"]).result["step_time_s"] == first["step_time_s"]


def test_later_keys_override_a_job_file(run_cli):
    run_cli("simulate", *SMALL, "output_dir=first")
    changes = ["parallelism.pp=2", "hardware=h100"]
    changed = run_cli("simulate", *changes, "job=first/job.yaml").result
    assert changed == run_cli("simulate", *SMALL, *changes).result
    assert "overwrite" in run_cli("simulate", "job=first/job.yaml", "output_dir=first").refusal()


@pytest.mark.parametrize(
    ("text", "message"),
    [("devices: 8", "no format_version"), ("format_version: 2", "upgrade"), ("a: [\n", "line 2")],
)
def test_a_bad_job_file(run_cli, text, message):
    Path("job.yaml").write_text(text)
    assert message in run_cli("simulate", "job=job.yaml").refusal()


def test_a_grid_has_invalid_layouts_as_rows(run_cli):
    grid = run_cli("simulate", *SMALL, "parallelism.pp=2,3", "-m", "hardware=a100,h100", "output_dir=grid")
    assert [row["status"] for row in grid.objects] == ["ok", "ok", "invalid", "invalid"]
    alone = run_cli("simulate", *SMALL, "parallelism.pp=2", "hardware=h100").result
    assert grid.objects[1] == alone | {"varied": {"parallelism.pp": "2", "hardware": "h100"}}
    rows = list(csv.DictReader(Path("grid/ranking.csv").read_text().splitlines()))
    assert [(row["rank"], row["hardware"]) for row in rows[:2]] == [("1", "h100"), ("2", "a100")]


def test_an_experiment_defines_a_grid_that_keys_can_narrow(run_cli, own):
    words = ["simulate", "--config-dir=my conf", "experiment=grid"]
    assert [row["parallelism"]["kp2"] for row in run_cli(*words, "-m").objects] == [2, 4]
    assert run_cli(*words, "parallelism.kp2=8").result["parallelism"]["kp2"] == 8


def test_a_grid_is_checked_before_it_starts(run_cli):
    assert "devices=0" in run_cli("simulate", "-m", "devices=8,0").refusal()
    assert "10,000" in run_cli("simulate", "-m", "devices=range(1,9999999999)").refusal()
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    "knobs", ["", "tp=4 sequence_parallel=false", "pp=2 vpp=2 stages=balanced", "pp=2 schedule=zb_v zero=1"]
)
def test_the_short_command_repeats_a_result(run_cli, knobs):
    words = [f"parallelism.{knob}" for knob in knobs.split()]
    (first,) = run_cli("simulate", "-m", *words, "output_dir=out", "plots=false").objects
    with Path("out/ranking.csv").open() as file:
        command = next(csv.DictReader(file))["command"]
    assert "lookahead" not in command
    assert run_cli(*shlex.split(command)[1:]).result | {"varied": {}} == first
