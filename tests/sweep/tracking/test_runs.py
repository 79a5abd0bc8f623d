import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from simlib.spec.errors import InputError
from sweep.report.artifacts import write_entry
from sweep.tracking import TrackingSettings, open_run
from sweep.tracking.run import files_in

SETTINGS = TrackingSettings()


def log_children(run, entries):
    for entry in entries:
        folder = Path("trials", entry.name())
        write_entry(entry, folder)
        run.log_child(entry, folder)


def compared_by(store, run, parents=()):
    """Return the runs that the link in a run's description compares."""
    run.link_best("step_time_s", parents=parents)
    link = store.client.get_run(run.id).data.tags["mlflow.note.content"].removesuffix(")")
    return [store.client.get_run(id_) for id_ in json.loads(parse_qs(link.partition("?")[2])["runs"][0])]


def artifacts_of(store, run_id):
    return {file.path for file in store.client.list_artifacts(run_id)}


def test_a_child_has_its_name_params_metrics_and_files(store, make_entry):
    settings = TrackingSettings(experiment="été", run_name="mine", tags={"team": "a"})
    with open_run(
        settings, "search", {"+search.trials": 3, "storage": "postgresql://me:secret@127.0.0.1/db"}
    ) as run:
        log_children(run, [make_entry(2.5, kp2=8, pp=2)])
        Path("trials/ranking.csv").write_text("rank\n")
        run.log(files=files_in(Path("trials")))
        run.log(metrics={"trials": 1, "none": None, "endless": float("inf")})
    parent = store.client.get_run(run.id)
    assert (parent.info.run_name, parent.info.status) == ("mine", "FINISHED")
    assert parent.data.params == {"search.trials": "3", "storage": "postgresql://me:***@127.0.0.1/db"}
    assert parent.data.metrics == {"trials": 1}
    assert artifacts_of(store, run.id) == {"ranking.csv"}

    (child,) = compared_by(store, run)
    assert (child.info.run_name, child.info.status) == ("tp8-pp2-mb1-z0", "FINISHED")
    assert child.data.tags.items() >= {"team": "a", "mlflow.parentRunId": run.id}.items()
    assert child.data.params.items() >= {"cluster.hardware": "a100", "degree.kp2": "8"}.items()
    assert min(child.data.metrics.items()) == ("step_time_s", 2.5)
    assert artifacts_of(store, child.info.run_id) == {"job.yaml", "result.json", "stages.csv"}
    assert child.info.artifact_uri.startswith(Path("outputs").resolve().as_uri())
    assert {path.name for path in Path().iterdir()} == {"outputs", "trials"}


def test_a_single_layout_goes_into_the_run_itself(store, make_entry):
    entry = make_entry(status="oom")
    write_entry(entry, Path("one"))
    with open_run(SETTINGS, "simulate", {}) as run:
        run.log_entry(entry, Path("one"))
    data = store.client.get_run(run.id).data
    assert (data.tags["status"], data.metrics["step_time_s_if_it_fit"]) == ("oom", 2.0)
    assert "step_time_s" not in data.metrics


def test_links_hold_the_best_ten_that_fit(store, make_entry):
    with open_run(SETTINGS, "fast", {}) as fast:
        log_children(fast, [make_entry(0.5, "oom"), make_entry(status="invalid", kp2=3)])
        log_children(fast, [make_entry(float(n), micro_batch=n) for n in range(12, 1, -1)])
    with open_run(SETTINGS, "slow", {}) as slow:
        log_children(slow, [make_entry(99.0)])

    def times_s(parent, parents=()):
        return [run.data.metrics["step_time_s"] for run in compared_by(store, parent, parents)]

    assert times_s(fast) == list(range(2, 12))
    assert times_s(slow, [slow.id, fast.id]) == [2, 3, 4, 5, 6, 99]


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, "KILLED"), (ZeroDivisionError, "FAILED")])
def test_no_run_is_left_running(store, error, status):
    with pytest.raises(error), open_run(SETTINGS, "search", {}) as run:
        raise error
    assert store.client.get_run(run.id).info.status == status


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"tags": {"mfu%": "1"}}, "mfu%"),
        ({"tags": {"../up": "1"}}, "../up"),
        ({"tags": {"long": "x" * 9000}}, "tracking.tags.long"),
        ({"experiment": " "}, "tracking.experiment"),
    ],
)
def test_what_mlflow_cannot_take_is_refused_first(keys, named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=named):
        TrackingSettings(**keys).check()
    assert list(tmp_path.iterdir()) == []


def test_no_tracking_needs_no_heavy_import(tmp_path):
    code = """
import sys
import sweep.report.artifacts
from sweep.tracking.run import files_in
from sweep.tracking import TrackingSettings, open_run
settings = TrackingSettings(name="none")
with open_run(settings, "simulate", {}) as run:
    run.log(metrics={"trials": 1})
    run.link_best("step_time_s")
print(run.link, {"mlflow", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "None set()\n"
    assert list(tmp_path.iterdir()) == []
