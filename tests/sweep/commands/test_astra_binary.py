"""The programs here are stand-ins: shell scripts that print what ASTRA-sim prints."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("ignore:some groups fill only part")

CASES = Path(__file__).parents[2] / "cases/chakra"
OPENS_ITS_FILES = """
for option in "$@"; do
  path=${option#*=}
  [ -f "$path" ] || [ -f "$path.3.et" ] || exit 9
done
"""
RESULTS = """
for rank in 3 0 1 2; do
  echo "[workload] [info] sys[$rank] finished, ${rank}5000000 cycles, exposed communication 700 cycles."
done
"""


@pytest.fixture
def gemms(tmp_path):
    (tmp_path / "dims.txt").write_text("4096 4096 4096\n")
    return "model=gemms", "model.path=dims.txt", "devices=4", "output_dir=out"


@pytest.fixture
def binary(tmp_path):
    def write(body):
        program = tmp_path / "build" / "astra sim"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\n{OPENS_ITS_FILES}{body}")
        program.chmod(0o755)
        return "backend=astra", "backend.binary='build/astra sim'"

    return write


def log_of(folder="out"):
    return Path(folder, "astra-sim/astra-sim.log").read_text()


def test_export_then_replay(run_cli, gemms):
    job = *gemms, "parallelism=hybrid"
    files = {Path(path).name for path in run_cli("export", "to=astra", *job).result["files"]}
    assert files > {"workload.txt", "workload.3.et", "system.json", "network.yml", "remote_memory.json"}
    step_time_s = json.loads(Path("out/result.json").read_text())["step_time_s"]
    Path("out/comm_groups.json").rename("mine.json")
    replayed = run_cli("replay", "trace=out/workload.1.et", "groups=mine.json").result
    assert replayed["time_s"] == pytest.approx(step_time_s, rel=0.05)
    assert replayed["ops"]["ALL_GATHER"]["bytes"] == 2 * 4096 * 4096 // 4
    assert (
        "traces of more devices" in run_cli("export", "to=astra", *gemms[:2], "devices=2", gemms[3]).refusal()
    )


def test_simulate_takes_the_slowest_ranks_time(run_cli, gemms, binary):
    result = run_cli("simulate", *gemms, "parallelism=hybrid", *binary(RESULTS)).result
    assert result["step_time_s"] == 0.035 == pytest.approx(sum(result["breakdown_s"].values()))
    assert "--comm-group-configuration=comm_groups.json" in log_of() and "sys[3] finished" in log_of()
    assert Path("out/astra-sim/ranks.csv").read_text().split()[1:3] == ["0,5000000,700", "1,15000000,700"]


def test_replay_reads_real_output(run_cli, binary):
    folder = CASES / "text_hybrid_4npu"
    words = f"trace={folder / 'w.0.et'}", *binary(f"cat '{folder / 'stdout_2026-03.txt'}'")
    result = run_cli("replay", *words).result
    assert (result["time_s"], result["exposed_comm_s"]) == (1044528e-9, 84528e-9)
    assert result["ops"]["ALL_GATHER"] == {"count": 2, "bytes": 393216, "predicted_s": None, "logged_s": None}
    assert "1.045 ms" in run_cli("replay", *words, "format=table").stdout


def test_an_old_version_gives_no_exposed_time(run_cli, binary):
    words = binary('for rank in 0 1 2 3; do echo "sys[$rank] finished, 1044528 cycles"; done')
    result = run_cli("replay", f"trace={CASES / 'text_hybrid_4npu/w.0.et'}", *words).result
    assert result["exposed_comm_s"] == 84528e-9


def test_the_ns3_build_runs_in_its_own_folder_on_its_own_network(run_cli, gemms, binary, tmp_path):
    (tmp_path / "config.txt").touch()
    words = *gemms, *binary(f"touch here\n{RESULTS}"), "backend.ns3_config=config.txt"
    assert run_cli("simulate", *words).result["step_time_s"] == 0.035
    assert (tmp_path / "build/here").exists()
    assert f"--network-configuration={tmp_path}/config.txt" in log_of()
    assert f"--logical-topology-configuration={tmp_path}/out/astra-sim/logical_dims.json" in log_of()


def test_a_search_runs_its_best_layout_once(run_cli, gemms, binary):
    result = run_cli("search", *gemms, "search=exhaustive", *binary(f"echo >> runs\n{RESULTS}")).result
    assert result["binary_step_time_s"] == 0.035 != result["best"]["step_time_s"]
    assert Path("out/astra-sim/runs").read_text() == "\n"


@pytest.mark.parametrize(
    ("body", "timeout_s", "cause"),
    [
        (RESULTS.replace("3 0 1 2", "0 0 1 1"), 60, "no result for 2 of 4 ranks (2, 3)"),
        (f"{RESULTS}exit 3", 60, "failed with status 3"),
        ("kill -KILL $$", 60, "crashed (Killed"),
        ("sleep 60", 0.1, "backend.timeout_s=0.1"),
    ],
    ids=["deadlock", "failure", "crash", "time-out"],
)
def test_a_bad_end_names_the_log(run_cli, gemms, binary, body, timeout_s, cause):
    message = run_cli("simulate", *gemms, *binary(body), f"backend.timeout_s={timeout_s}").refusal()
    assert cause in message and "out/astra-sim/astra-sim.log" in message


def test_a_file_that_is_no_program_is_refused(run_cli, gemms):
    assert (
        "not a program" in run_cli("simulate", *gemms, "backend=astra", "backend.binary=dims.txt").refusal()
    )
