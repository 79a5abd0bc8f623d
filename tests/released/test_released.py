"""What any release stored still opens, and what it offered is still there."""

import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from fnmatch import fnmatchcase
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import pytest
from mlflow.db import commands as mlflow_db

import simlib
import sweep
from simlib.formats.experts.permutation import read_permutation
from sweep.commands import COMMANDS
from sweep.config.schema import dump
from sweep.config.tree import flatten
from sweep.config.yaml_file import read_yaml
from sweep.tracking import TrackingSettings
from sweep.tracking.store import Store
from tests.released.snapshot import (
    CALLS,
    DATABASES,
    OTHER_JOBS,
    PLACE,
    ROOT,
    STUDY,
    answer,
    fields_of,
    keys_of,
    python_names,
)

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))


def promised(part):
    interfaces = (json.loads((release / "interface.json").read_text()) for release in RELEASES)
    return {name for interface in interfaces for name in interface.get(part, ())}


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def stored(request, run_cli, tmp_path):
    """Work in a folder as that release left it."""
    shutil.copytree(ROOT / "examples", "examples")
    for path in filter(Path.is_file, request.param.rglob("*")):
        copy = path.relative_to(request.param)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(path.read_text().replace(PLACE, str(tmp_path)))
    for name in DATABASES:
        with closing(sqlite3.connect(f"outputs/{name}.db")) as database:
            database.executescript(Path(f"outputs/{name}.sql").read_text())


def upgraded(run):
    """Run a command. If a newer MLflow or Optuna refuses the store, do as the message says, and run again."""
    done = run()
    if command := re.search(r"(mlflow db|optuna storage) upgrade [^`\n]+", done.stderr * bool(done.code)):
        program, *words = shlex.split(command[0])
        subprocess.run([Path(sys.executable).with_name(program), *words], check=True)
    return run() if command else done


def test_this_version_has_a_snapshot():
    assert version("shardsweep") in [release.name for release in RELEASES]


def test_the_commands_and_the_python_api_are_still_there():
    assert promised("commands") <= COMMANDS.keys()
    assert promised("python") <= python_names()


@pytest.mark.parametrize("command", COMMANDS)
def test_the_keys_are_still_there(command):
    assert promised(f"keys of {command}") <= keys_of(command)


@pytest.mark.parametrize("command", CALLS)
def test_the_json_fields_are_still_there_and_each_file_is_declared(run_cli, command):
    shutil.copytree(ROOT / "examples", "examples")
    record = answer(command)
    assert promised(f"fields of {command}") <= fields_of(record)
    assert record["format_version"] == 1
    patterns = import_module(f"sweep.config.keys.{command}_keys").Keys.writes
    for path in filter(Path.is_file, Path(command).rglob("[!.]*")):
        is_a_targets = command == "export" and str(path.absolute()) in record["files"]
        name = str(path.relative_to(command))
        assert is_a_targets or any(fnmatchcase(name, each.replace("NAME", "*")) for each in patterns), name


def test_job_files_keep_every_value(stored, run_cli):
    not_yet_kept = {name for name in ("size", "lora", "placed") if not Path(name).exists()}  # by 0.1.0
    for name in sorted({"simulate", "search/best", "size", *OTHER_JOBS} - not_yet_kept):
        assert run_cli("simulate", f"job={name}", "output_dir=again", "plots=false").code == 0
        saved, again = (flatten(read_yaml(Path(folder, "job.yaml"))) for folder in (name, "again"))
        assert [key for key in saved if saved[key] != again.get(key) and not key.startswith("origin.")] == []


def test_results_and_job_files_repeat(stored, run_cli):
    result = json.loads(Path("simulate/result.json").read_text())
    for words in (["job=simulate/job.yaml"], result["overrides"]):
        again = run_cli("simulate", *words).result
        assert result["parallelism"].items() <= again["parallelism"].items()
        assert (again["status"], again["params"]) == (result["status"], result["params"]) and again["cost"]
    assert run_cli("export", "job=search/best").result["args"]

    before = json.loads(Path("balance/result.json").read_text())
    given = run_cli("balance", *CALLS["balance"], "assignment=balance/result.json").result["given"]
    assert given["assignment"] == before["assignment"]


def test_calibrated_files_keep_every_value(stored):
    job = sweep.load_job("--config-dir=calibrate", "hardware=kept")
    for group, spec in (("hardware", job.hardware), ("framework", job.framework)):
        saved = flatten(read_yaml(Path(f"calibrate/{group}/kept.yaml")))
        assert saved.pop("format_version") and saved.items() <= flatten(dump(spec)).items()
    assert simlib.simulate(job).step_time_s


def test_a_study_resumes_under_its_mlflow_run_and_a_backlog_is_logged(stored, run_cli):
    words = "job=search/job.yaml", *STUDY[:2], "search.trials=3", "tracking=mlflow", "plots=false"
    with closing(sqlite3.connect("outputs/mlflow.db")) as database:
        before = dict(database.execute("select run_uuid, value from metrics where key = 'step_time_s'"))
        ((parent,),) = database.execute("select run_uuid from tags where key = 'study'")
    assert upgraded(lambda: run_cli("log", "tracking=mlflow")).result["children_added"] == 1
    store = Store(TrackingSettings())
    assert [file.path for file in store.client.list_artifacts(parent)] == ["ranking.csv"]

    history = upgraded(lambda: run_cli("search", *words)).result["history"]
    children = store.client.search_runs(
        [store.experiment_id("shardsweep")], f"tags.mlflow.parentRunId = '{parent}'"
    )
    after = {run.info.run_id: run.data.metrics["step_time_s"] for run in children}
    assert len(before) == 2 and before.items() < after.items() and len(after) == len(history) == 3


@pytest.mark.parametrize(
    ("name", "older", "mend"),
    [
        ("mlflow", "451aebb31d03", "run: mlflow db upgrade sqlite:///"),
        ("studies", "v3.0.0.d", "optuna storage upgrade --storage sqlite:///"),
    ],
)
def test_a_store_of_an_older_library_names_the_command_that_upgrades_it(stored, run_cli, name, older, mend):
    if name == "mlflow":  # MLflow migrates a store that lacks tables by itself, and refuses only the others
        mlflow_db.main(["upgrade", "sqlite:///outputs/mlflow.db"], standalone_mode=False)
    with closing(sqlite3.connect(f"outputs/{name}.db")) as database, database:
        database.execute("update alembic_version set version_num = ?", [older])
    words = ["tracking=mlflow"] if name == "mlflow" else STUDY[:2]
    assert mend in run_cli("search", "devices=8", *words).refusal()


@pytest.mark.parametrize("stored", RELEASES[1:], ids=lambda release: release.name, indirect=True)
def test_a_tuning_keeps_its_real_runs_and_a_map_of_experts_opens(stored, run_cli):
    words = "job=tune/job.yaml", *CALLS["tune"][-3:]
    (run,) = upgraded(lambda: run_cli("tune", *words)).result["runs"]
    assert run["measured_step_time_s"] == 0.25 and run["log"].startswith(str(Path("tune").absolute()))
    assert len(read_permutation(Path("placed/expert_map.json")).rows) == 12


@pytest.mark.parametrize("word", ["train.lora_rank=16", "framework.chunked_loss=True"])
def test_a_study_refuses_a_way_to_train_that_is_newer_than_it(stored, run_cli, word):
    refusal = upgraded(lambda: run_cli("search", "job=search/job.yaml", *STUDY[:2], word)).refusal()
    assert "searches another job: its {} is".format(word.partition("=")[0]) in refusal
