import json
from base64 import b64encode
from pathlib import Path


def test_nsga2_lists_and_draws_its_front(run_cli, monkeypatch):
    monkeypatch.setattr("sweep.report.ranking_plots.draw_ranking", lambda *_: [])  # the slow plots
    job = ["devices=8", "train.global_batch=16", "train.seq_len=2048", "parallelism.pp=1", "parallelism.cp=1"]
    done = run_cli("search", *job, "search=nsga2", "search.trials=4", "format=table", "output_dir=out")
    front = json.loads(Path("out/result.json").read_text())["pareto"]
    rows = done.stdout.partition("Pareto front\n")[2].partition("\n\n")[0].splitlines()[2:]
    assert len(front) > 1
    assert [row.split()[-1] for row in rows] == [f"{each['peak_memory_gib']:#.4g}" for each in front]
    assert b64encode(Path("out/pareto.png").read_bytes()) in Path("out/report.html").read_bytes()
