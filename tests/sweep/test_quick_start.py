"""What a command does without, and what it does first, so that its answer comes soon."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep.config import grammar, presets

LAYOUT = ("model=mixtral_8x7b", "devices=32", "parallelism.pp=2", "parallelism.vpp=2", "parallelism.ep=4")
LOOP = """
import sys
from simlib.spec import compiling
compiling.on_compile.append(lambda: print("compiling"))
@compiling.compiled
def twice(x):
    return 2 * x
if sys.argv[1:]:  # as on a full disk, no file can grow
    import resource, signal
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
print(twice(21))
"""


def test_one_layout_needs_neither_numba_nor_hydra_and_gives_the_same_answer(run_cli, monkeypatch):
    monkeypatch.setenv("SHARDSWEEP_CACHE", str(Path("cache").absolute()))
    presets._compose.cache_clear()
    compiled = run_cli("simulate", *LAYOUT).result
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "sweep",
        "simulate",
        *LAYOUT,
        "format=json",
        "tracking=none",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"numba", "hydra", "mlflow", "optuna", "matplotlib"}
    plain = json.loads(done.stdout)
    for name in ("step_time_s", "peak_memory_gib", "breakdown_s"):
        assert plain[name] == pytest.approx(compiled[name], rel=1e-12)


@pytest.mark.parametrize("damage", ["a cut file", "no folder"])
def test_a_damaged_cache_of_presets_changes_no_answer(run_cli, monkeypatch, damage):
    monkeypatch.setenv("SHARDSWEEP_CACHE", str(Path("cache").absolute()))
    presets._compose.cache_clear()
    before, kept = run_cli("simulate").result, list(Path("cache/presets").iterdir())
    assert kept
    for path in kept:
        path.write_bytes(path.read_bytes()[:100])
    if damage == "no folder":
        monkeypatch.setenv("SHARDSWEEP_CACHE", str(kept[0].absolute()))
    presets._compose.cache_clear()
    assert run_cli("simulate").result == before


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.from_regex(grammar._PLAIN_WORD, fullmatch=True) | st.from_regex(grammar._PLAIN_VALUE, fullmatch=True)
)
def test_a_plain_value_is_read_as_hydra_reads_it(text):
    (ours,), hydras = grammar.read_values("key", text), grammar._parse("key", text).value()
    assert (ours, type(ours)) == (hydras, type(hydras))


def test_compiling_is_announced_once_and_a_full_cache_only_warns(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)

    def run(*words):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, tmp_path / "loop.py", *words]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    full = run("full")
    assert full.stdout == "compiling\n42\n" and "NUMBA_CACHE_DIR" in full.stderr
    assert (run().stdout, run().stdout) == ("compiling\n42\n", "42\n")


def test_an_answer_outlasts_a_store_that_cannot_be_used(run_cli, store):
    Path("broken.db").write_text("no database" * 100)
    run = run_cli("simulate", "plots=false", "tracking=mlflow", "tracking.uri=sqlite:///broken.db")
    assert run.result["step_time_s"] and "cannot use the MLflow store" in run.stderr
    assert run_cli("log", "tracking=mlflow").code == 0
    (logged,) = store.client.search_runs([store.experiment_id("shardsweep")])
    assert run.result["step_time_s"] in logged.data.metrics.values()


def test_a_grid_composes_once_for_each_choice_of_presets(run_cli, monkeypatch):
    monkeypatch.setenv("SHARDSWEEP_CACHE", str(Path("cache").absolute()))
    presets._compose.cache_clear()
    run = run_cli("simulate", "-m", "hardware=a100,h100", "parallelism.tp=1,2,4", "parallelism.zero=1,3")
    assert len(run.objects) == 12 and run.stderr.startswith("Checking the grid's 12 points")
    composed = len(list(Path("cache/presets").iterdir()))
    assert composed == 2 + 2  # the two chips; and once each, the recommended layout and its trainer's preset


@pytest.mark.parametrize("form", ["table", "json"])
def test_a_reader_that_leaves_early_costs_none_of_the_files(tmp_path, form):
    words = "simulate", "parallelism.pp=2", "tracking=none", f"format={form}", "output_dir=out"
    with subprocess.Popen(
        [sys.executable, "-m", "sweep", *words], cwd=tmp_path, stdout=subprocess.PIPE
    ) as run:
        run.stdout.close()
    assert run.returncode == 0 and (tmp_path / "out/pipeline.png").exists()
