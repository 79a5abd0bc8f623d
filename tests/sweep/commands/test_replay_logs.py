import csv
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples/replay"
LOG = EXAMPLES / "zero2.log"


def test_a_log_is_reported_by_call_and_phase_with_what_stands_out(run_cli):
    Path("7b (täst) [1], a=b.txt").write_text(LOG.read_text().replace("barrier", "=fence"))
    answer = run_cli("replay", "trace=7b (täst) [1], a=b.txt", "output_dir=out").result
    assert (answer["devices"], answer["trace_format"]) == (16, "DeepSpeed's verbose log")
    assert answer["ops"]["all_reduce"]["bytes"] == 15 * 400 * 2**20 + 5 * 4
    assert (answer["unknown_ops"], answer["breakdown_s"]["cpu"]) == (["=fence"], pytest.approx(0.31e-3))
    startup, step = answer["phases"].values()
    assert (startup["calls"], step["calls"], step["count"]) == (3, 5, 5)
    assert step["compute_s"] == pytest.approx(0.191, abs=1e-3)
    parts_s = [each["count"] * (each["compute_s"] + each["predicted_comm_s"]) for each in (startup, step)]
    assert sum(parts_s) == pytest.approx(answer["time_s"])
    found = [(each["finding"], each["op"]) for each in answer["findings"]]
    assert found[:2] == [("slow", "broadcast"), ("outlier", "all_reduce")]
    assert Path("out/calls.png").stat().st_size
    assert "'=fence" in Path("out/calls.csv").read_text()


def test_shards_are_rescaled_and_the_whole_buffer_follows_the_world_size(run_cli):
    def gather_s(*words):
        return run_cli("replay", f"trace={LOG}", *words).result["ops"]["all_gather_into_tensor"][
            "predicted_s"
        ]

    assert gather_s("devices=128") < 1.5 * gather_s("devices=32")
    assert gather_s("devices=32", "world_size=32") == pytest.approx(2 * gather_s("devices=32"), rel=0.05)


@pytest.mark.parametrize("trace", [LOG, EXAMPLES / "mlp.txt"])
def test_the_workload_that_is_written_replays_to_the_same_totals(run_cli, trace):
    first = run_cli("replay", f"trace={trace}", "devices=32", "output_dir=out", "plots=false").result
    again = run_cli("replay", "trace=out/aicb_workload.csv").result
    for name in ("count", "predicted_s"):
        totals = [sum(op[name] for op in each["ops"].values()) for each in (first, again)]
        assert totals[0] == pytest.approx(totals[1])
    assert again["breakdown_s"]["compute"] == pytest.approx(first["breakdown_s"]["compute"])


def test_a_key_overrides_the_format(run_cli):
    assert "no summary" in run_cli("replay", f"trace={LOG}", "trace_format=deepspeed_summary").refusal()
    assert "did you mean simai" in run_cli("replay", f"trace={LOG}", "trace_format=simia").refusal()


def test_a_grid_is_ranked_and_tracked_and_a_point_without_an_answer_says_why(run_cli, store):
    axes = "hardware=a100,h100", "backend=astra", "backend.congestion=false,true"
    tracking = "tracking=mlflow", "tracking.experiment=logs", "output_dir=out", "plots=false"
    run = run_cli("replay", "-m", f"trace={LOG}", *axes, *tracking, "format=table")
    assert "one dimension" in run.stdout
    assert "/runs/" in run.stderr
    rows = list(csv.DictReader(Path("out/ranking.csv").read_text().splitlines()))
    assert [(row["hardware"], row["status"]) for row in rows[:3]] == [
        ("h100", "ok"),
        ("a100", "ok"),
        ("a100", "invalid"),
    ]
    runs = store.client.search_runs([store.client.get_experiment_by_name("logs").experiment_id])
    times_s = {
        each.data.params["hardware"]: each.data.metrics["time_s"] for each in runs if each.data.metrics
    }
    assert (len(runs), times_s) == (5, {row["hardware"]: float(row["time_s"]) for row in rows[:2]})


@pytest.mark.parametrize(("name", "mend"), [("workload.0.et", "export/workload.0.et"), ("a.log", "one file")])
def test_a_folder_is_refused_with_the_file_to_name(run_cli, name, mend):
    Path("export").mkdir()
    Path("export", name).touch()
    assert mend in run_cli("replay", "trace=export").stderr


def test_calls_after_the_last_whole_step_stay_out_of_the_mean_step(run_cli):
    last = "comm op: barrier | time (ms): 900.00 | msg size: 0B\n"
    Path("stopped.log").write_text(LOG.read_text() + last)
    whole, stopped = (run_cli("replay", f"trace={each}").result for each in (LOG, "stopped.log"))
    assert stopped["phases"]["step"] == pytest.approx(whole["phases"]["step"])
    rest = stopped["phases"]["rest"]
    assert (rest["calls"], rest["logged_comm_s"]) == (1, pytest.approx(0.9))
    assert stopped["time_s"] == pytest.approx(whole["time_s"] + rest["predicted_comm_s"])


def test_a_device_count_that_splits_a_group_is_refused_with_one_that_does_not(run_cli):
    rows = "comm_type,comm_group,comm_group_size,msg_size\nCommType.all_reduce,CommGroup.dp_group,4,64\n"
    Path("dp.csv").write_text(rows)
    assert "multiple of 2" in run_cli("replay", "trace=dp.csv", "world_size=8", "devices=3").stderr
