import csv
import json
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples" / "validate"
LLAMA = {
    "hardware": "a100",
    "framework": "megatron",
    "devices": 16,
    **{"layers": 32, "hidden": 4096, "ffn_hidden": 14336, "heads": 32, "kv_heads": 8, "vocab": 128256},
    **{"seq_len": 4096, "global_batch": 64, "micro_batch": 1, "tp": 4, "pp": 2, "vpp": 1, "zero": 1},
    "recompute": "none",
}


def table(*changes):
    rows = [LLAMA | change for change in changes]
    with Path("runs.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return "table=runs.csv"


def times(run):
    return [row.get("step_time_s") for row in run.result["rows"]]


def test_a_row_is_predicted_as_simulate_predicts_its_job(run_cli):
    (row,) = run_cli("validate", table({})).result["rows"]
    job = (
        "model=llama3_8b hardware=a100 framework=megatron devices=16 train.seq_len=4096 train.global_batch=64"
    )
    layout = "parallelism.tp=4 parallelism.pp=2 parallelism.zero=1"
    simulated = run_cli("simulate", *job.split(), *layout.split()).result
    for name in ("status", "step_time_s", "peak_memory_gib"):
        assert row[name] == simulated[name]


def test_labels_and_measurements_change_no_prediction(run_cli):
    told = {"id": "x", "source": "y", "sweep": "z", "model": "gpt3_175b", "step_time_s": 99, "oom": "true"}
    bare, labelled = times(run_cli("validate", table({}, told)))
    assert bare == labelled


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dp": 3}, "does not multiply to devices=16"),
        ({"hardware": "aa100"}, "did you mean a100?"),
        ({"framework": "megatorn"}, "did you mean megatron?"),
        ({"hardware": ""}, "hardware=NAME"),
        ({"dtype": "fp8"}, "a100 lacks it"),
        ({"micro_batch": 5}, "micro_batch"),
        ({"step_time_s": "n/a"}, "give a number"),
        ({"step_time_s": -1}, "out of range"),
    ],
)
def test_a_bad_row_keeps_its_place_and_loses_no_other(run_cli, change, message):
    run = run_cli("validate", table({}, change, {}))
    first, bad, last = run.result["rows"]
    assert (first["status"], bad["status"], last["status"]) == ("ok", "invalid", "ok")
    assert "runs.csv, line 3" in bad["reason"] and message in bad["reason"] and bad["reason"] in run.stderr
    assert run.result["summary"]["bad_rows"] == 1
    assert message in run_cli("validate", table(change)).refusal()


def test_an_unknown_unit_names_the_line_and_the_nearest_column(run_cli):
    message = run_cli("validate", table({"step_time_ms": 900})).refusal()
    assert (
        "runs.csv, line 1" in message and "step_time_ms" in message and "did you mean step_time_s?" in message
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give one of table=FILE"),
        ("table=absent.csv", "absent.csv"),
        ("table=runs.csv -m", "no grid"),
        ("table=runs.csv hardware=h1000", "error: hardware=h1000: no such preset"),
        ("table=runs.csv hardware.peak_tflops=-1", "error: hardware.peak_tflops=-1"),
    ],
)
def test_bad_arguments_are_refused(run_cli, words, message):
    table({})
    assert message in run_cli("validate", *words.split()).refusal()


def test_the_command_line_replaces_what_rows_name(run_cli):
    wanted = {
        "hardware": "h100",
        "framework": "generic",
        "inter_node_gbit_per_device": 10,
        "compiled": "true",
    }
    expected = times(run_cli("validate", table(wanted)))
    other = table({"hardware": "unheard of", "inter_node_gbit_per_device": 400, "compiled": "false"})
    words = "hardware=h100 framework=generic hardware.inter_node_gbit_per_device=10 framework.compiled=true"
    assert times(run_cli("validate", other, *words.split())) == expected


def test_a_row_may_name_a_users_preset(run_cli):
    Path("mine/hardware").mkdir(parents=True)
    Path("mine/hardware/Slow-A100.yaml").write_text(
        "defaults: [a100, _self_]\nname: slow\npeak_tflops: 100\n"
    )
    usual, slow = times(run_cli("validate", table({}, {"hardware": "Slow-A100"}), "--config-dir=mine"))
    assert slow > 1.5 * usual


def test_incomplete_runs_are_scored_apart(run_cli):
    time_s, loose_s = times(run_cli("validate", table({}, {"micro_batch": ""})))
    rows = table({"step_time_s": time_s / 1.1}, {"step_time_s": loose_s * 2, "micro_batch": ""})
    summary = run_cli("validate", rows).result["summary"]
    assert summary["time_error_percent"] == pytest.approx(10)
    assert summary["loose"]["time_bias_percent"] == pytest.approx(-50)


@pytest.mark.parametrize("kind", ["runs", "gemms", "attention", "collectives"])
def test_each_example_prints_its_scores(run_cli, kind):
    words = f"table={EXAMPLES / kind}.csv", "format=table", "plots=false", "output_dir=out"
    run, record = run_cli("validate", *words), json.loads(Path("out/result.json").read_text())
    assert (run.code, record["kind"], record["summary"]["bad_rows"]) == (0, kind, 0)
    assert f"{record['summary']['time_error_percent']:.1f}" in run.stdout and "Worst rows" in run.stdout


def test_a_table_with_no_measurement_prints_its_predictions(run_cli):
    run = run_cli("validate", table({}), "format=table")
    assert run.code == 0 and "tp4-pp2-mb1-z1" in run.stdout


def test_a_run_is_tracked_with_its_files_and_labels_stay_text(run_cli, store):
    rows = table({"source": "=1+$x$", "step_time_s": 5}, {"vpp": "", "step_time_s": 6})
    summary = run_cli("validate", rows, "tracking=mlflow", "output_dir=out").result["summary"]
    client = store.client
    (run,) = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert run.data.metrics["time_error_percent"] == summary["time_error_percent"]
    names = {each.path for each in client.list_artifacts(run.info.run_id)}
    assert names == {"result.json", "predictions.csv", "accuracy.png"}
    assert ",'=1+$x$," in Path("out/predictions.csv").read_text()
