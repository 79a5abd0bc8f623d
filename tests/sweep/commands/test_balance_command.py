import subprocess
import sys
from pathlib import Path

import pytest

from simlib import simulate
from sweep import load_job

EXAMPLE = Path(__file__).parents[3] / "examples/balance"
LAYERS, CONFIG = f"layers={EXAMPLE / 'layers.json'}", f"config={EXAMPLE / 'pipeline.yaml'}"
SMALL = ("balance", LAYERS, CONFIG, "chunks=1", "effort=0.1")


def test_its_own_files_score_as_the_answer(run_cli):
    answer = run_cli(*SMALL, "output_dir=first").result
    assert answer["lower_bound_ms"] <= answer["end_time_ms"] < answer["even_split"]["end_time_ms"]
    assert max(answer["peak_memory_mb"]) <= 40000
    given = run_cli(*SMALL, "assignment=first/result.json").result["given"]
    assert (given["end_time_ms"], given["assignment"]) == (answer["end_time_ms"], answer["assignment"])
    table = run_cli(*SMALL, "assignment=first/mindformers.yaml", "format=table").stdout
    assert "your assignment" in table
    assert "overwrite" in run_cli(*SMALL, "assignment=first/result.json", "output_dir=first").refusal()


def test_blocking_sends_cost_more_than_overlapped_ones(run_cli):
    blocking, overlapped = (
        run_cli(*SMALL, "p2p_time_ms=9", *more).result for more in ([], ["p2p=overlapped"])
    )
    assert blocking["end_time_ms"] > overlapped["end_time_ms"]
    assert overlapped["bubbles"]["communication"] > 0


def test_a_jobs_even_split_agrees_with_simulate(run_cli):
    job = ("model=llama3_8b", "devices=16", "parallelism.tp=4", "parallelism.pp=4", "train.global_batch=16")
    answer, result = run_cli("balance", *job, "effort=0.1").result, simulate(load_job(*job))
    assert answer["even_split"]["end_time_ms"] == pytest.approx(result.step_time_s * 1e3, rel=0.03)
    assert max(answer["even_split"]["peak_memory_mb"]) == pytest.approx(
        result.peak_memory_gib * 1024, rel=0.1
    )


def test_a_run_is_tracked_with_its_chart_and_trace(run_cli, store):
    answer = run_cli(*SMALL, "tracking=mlflow").result
    client = store.client
    (run,) = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert run.data.metrics["end_time_ms"] == answer["end_time_ms"]
    names = {each.path for each in client.list_artifacts(run.info.run_id)}
    assert names == {"result.json", "mindformers.yaml", "pipeline.png", "pipeline.trace.json"}


@pytest.mark.parametrize(
    ("words", "word", "code"),
    [
        ([LAYERS, "stages=4", "microbatches=8"], "memory_limit_mb", 2),
        ([LAYERS, CONFIG, "schedule=1f1b"], "chunks", 2),
        ([LAYERS, CONFIG, "model=llama3_8b"], "leave out model", 2),
        ([CONFIG, "model=llama3_8b"], "num_layer is 28", 2),
        ([], "layers=FILE", 2),
        ([LAYERS, CONFIG, "memory_limit_mb=9000"], "the least that would is", 3),
    ],
)
def test_refusals(run_cli, words, word, code):
    assert word in run_cli("balance", *words).refusal(code)


def test_help_loads_no_solver():
    script = "import sys, sweep.cli; sweep.cli.main(['balance', '--help']); "
    script += "sys.exit(bool({'numba', 'highspy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
