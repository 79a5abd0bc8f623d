import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TRACE = f"trace={ROOT / 'examples/replay/mlp.txt'}"


@pytest.fixture
def cluster(tmp_path):
    """The keys of one recorded ASTRA-sim case, whose files are written out."""
    cases = map(json.loads, (ROOT / "tests/cases/astra.jsonl").read_text().splitlines())
    case = next(case for case in cases if case["id"] == "w_hybrid_tf8_ring16")
    files = {"w (1).txt": case["workload"], "s.json": json.dumps(case["system"]), "n.yml": case["network"]}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return ["backend=astra", "backend.system=s.json", "backend.network=n.yml", "backend.congestion=true"]


def test_a_recorded_case_is_met_and_the_network_gives_the_devices(run_cli, cluster):
    answer = run_cli("replay", "trace=w (1).txt", *cluster, "output_dir=out").result
    assert (answer["time_s"], answer["exposed_comm_s"], answer["devices"]) == (0.49267226, 0.44804626, 16)
    assert json.loads(Path("out/result.json").read_text()) == answer
    assert len(answer["sha256"]) == 3
    assert "not devices=32" in run_cli("replay", TRACE, *cluster, "devices=32").refusal()


def test_the_network_changes_communication_and_leaves_compute_alone(run_cli):
    words = "replay", TRACE, "devices=9216", "passes=2"
    fast, slow = (run_cli(*words, f"hardware.inter_node_gbit_per_device={rate}").result for rate in (400, 50))
    assert fast["time_s"] < slow["time_s"] == pytest.approx(sum(slow["breakdown_s"].values()))
    assert fast["breakdown_s"]["compute"] == slow["breakdown_s"]["compute"] == 2 * 8510e-6
    assert (fast["ops"]["ALLGATHER"]["count"], fast["ops"]["ALLGATHER"]["bytes"]) == (6, 2 * 24 * 2**20)


def test_the_table_gives_units_and_the_run_is_tracked(run_cli, store):
    run = run_cli(
        "replay", TRACE, "devices=8", "format=table", "tracking=mlflow", "tracking.experiment=replays"
    )
    assert all(word in run.stdout for word in (" ms", "cpu", "idle", "ALLREDUCE"))
    client = store.client
    (tracked,) = client.search_runs([client.get_experiment_by_name("replays").experiment_id])
    assert (tracked.data.metrics["compute_s"], tracked.data.params["devices"]) == (8510e-6, "8")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([TRACE], "set devices="),
        (["devices=8"], "trace has no value"),
        (["trace=absent.txt", "devices=8"], "absent.txt"),
        ([TRACE, "devices=8", "backend.congestion=true"], "add backend=astra"),
        ([TRACE, "devices=16", "backend=astra", "backend.congestion=true"], "one dimension"),
    ],
)
def test_bad_input_names_its_key(run_cli, words, named):
    assert named in run_cli("replay", *words).refusal()


def test_a_job_repeats_with_its_backend_files_and_notices_a_change(run_cli, cluster):
    first = run_cli(
        "simulate", "devices=16", "parallelism.tp=8", *cluster, "output_dir=out", "plots=false"
    ).result
    assert run_cli("simulate", *first["overrides"]).result["step_time_s"] == first["step_time_s"]
    Path("n.yml").write_text(Path("n.yml").read_text().replace("32.0", "64.0"))
    again = run_cli("simulate", "job=out")
    assert "n.yml has changed" in again.stderr
    assert again.result["step_time_s"] < first["step_time_s"]
