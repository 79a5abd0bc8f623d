import shlex
import shutil
from pathlib import Path

import pytest

from sweep.tracking import TrackingSettings, open_run
from sweep.tracking.store import Store

SEARCH = ["search", "model.layers=4", "devices=8", "search=random", "search.trials=3", "search.prove=false"]
SEARCH += ["tracking=mlflow", "plots=false"]


def contents(store):
    runs = store.client.search_runs([store.experiment_id("shardsweep")])
    return {
        run.info.run_name: (
            run.data.params,
            run.data.metrics,
            {file.path for file in store.client.list_artifacts(run.info.run_id)},
        )
        for run in runs
        if run.info.status == "FINISHED"
    }, sorted(run.info.status for run in runs)


def test_a_search_outlives_its_server_and_is_logged_later(store, tracking_server, run_cli, empty_database):
    paths, unanswered, is_back = [], [], False

    def leaves_in_the_second_trial(path):
        paths.append(path)
        if not is_back and sum(path.endswith("runs/create") for path in paths[:-1]) >= 3:
            unanswered.append(path)
            return True

    address = tracking_server(leaves_in_the_second_trial)
    done = run_cli(*SEARCH, f"tracking.uri={address}", "output_dir=found")
    assert done.result["trials"] == 3 and Path("found/result.json").is_file()
    assert len(unanswered) == done.stderr.count("warning") == 1
    shutil.copytree("outputs/unlogged", "copy")

    command = shlex.split(done.stderr.partition("later: shardsweep")[2].splitlines()[0])
    assert "cannot use the MLflow store" in run_cli(*command, "tracking=mlflow").refusal()
    is_back = True
    logged = run_cli(*command, "tracking=mlflow").result
    runs, statuses = contents(store)
    assert logged["children_added"] == 2 and statuses == ["FINISHED"] * 4 + ["KILLED"]
    params, metrics, files = runs[logged["name"]]
    assert params["search.trials"] == "3" and {"ranking.csv", "result.json"} <= files
    assert metrics["best.step_time_s"] == min(
        trial["step_time_s"] for _, trial, _ in runs.values() if "step_time_s" in trial
    )
    assert "no run waits" in run_cli(*command, "tracking=mlflow").refusal()

    shutil.copy(empty_database, "other.db")
    assert run_cli("log", "folder=copy", "tracking=mlflow", "tracking.uri=sqlite:///other.db").code == 0
    assert contents(Store(TrackingSettings(uri="sqlite:///other.db"))) == (runs, ["FINISHED"] * 4)


def test_a_run_that_never_reached_its_server_is_logged_once(store, tracking_server, run_cli, tmp_path):
    address = tracking_server(lambda path: True).replace("//", "//me:sesame@")
    with (
        pytest.warns(UserWarning, match=r"shardsweep log .*me:\*\*\*@") as warned,
        open_run(TrackingSettings(uri=address), "away", {"uri": address}) as run,
    ):
        for _ in range(2):
            run.log("same name", metrics={"time_s": 1})
            assert run_cli("log", "tracking=mlflow").result["children_added"] == 1
    kept = list(Path("outputs/unlogged").glob("*/*"))
    assert "sesame" not in str([warned[0].message, *map(Path.read_text, kept)])

    last, text = kept[-1], kept[-1].read_text()
    last.write_text(text[:20])
    assert f"{last.name} is damaged" in run_cli("log", "tracking=mlflow").refusal()
    last.write_text(text)
    assert run_cli("log", "tracking=mlflow").result["children_added"] == 0
    assert contents(store)[1] == ["FINISHED"] * 3


def test_a_dead_workers_backlog_leaves_its_finished_study_finished(store, tracking_server, run_cli):
    address = tracking_server(lambda path: True)
    with (
        pytest.warns(UserWarning, match="shardsweep log"),
        pytest.raises(KeyboardInterrupt),
        open_run(TrackingSettings(uri=address), "study", {}, study="ours"),
    ):
        raise KeyboardInterrupt
    with open_run(TrackingSettings(), "study", {}, study="ours"):
        pass
    assert run_cli("log", "tracking=mlflow").code == 0
    assert contents(store)[1] == ["FINISHED"]


def test_a_resumed_grid_keeps_its_parent_run(store, run_cli):
    grid = [*SEARCH, "-m", "devices=4,8", "search.study=ours"]
    for trials in (1, 2):
        assert run_cli(*grid, f"search.trials={trials}").code == 0
    names = [run.info.run_name for run in store.client.search_runs([store.experiment_id("shardsweep")])]
    assert names.count("search over devices") == 1
