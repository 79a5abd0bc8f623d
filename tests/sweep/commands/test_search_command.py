from pathlib import Path

import pytest

import sweep

SMALL = ["devices=8", "train.global_batch=16", "train.seq_len=2048", "search.trials=3"]


def test_a_search_keeps_to_its_knobs_and_repeats(run_cli):
    knobs = ["parallelism.tp=[2,4]", "parallelism.micro_batch=2"]
    found = run_cli("search", *SMALL, *knobs, "search=random", "search.seed=5", "output_dir=first").result
    tried = [trial["parallelism"] for trial in found["history"]]
    assert {(layout["kp2"], layout["micro_batch"]) for layout in tried} <= {(2, 2), (4, 2)}
    assert found["trials"] == len(tried) == len(list(Path("first/trials").iterdir()))
    assert run_cli("search", "job=first/job.yaml").result == found
    for words in (found["best"]["overrides"], ["job=first/best/job.yaml"]):
        assert run_cli("simulate", *words).result["step_time_s"] == pytest.approx(
            found["best"]["step_time_s"]
        )


def test_nothing_fits(run_cli):
    assert "GiB" in run_cli("search", *SMALL, "model=llama3_405b").refusal(code=3)


def test_a_grid_of_searches_ranks_the_best_of_each(run_cli):
    done = run_cli("search", "-m", *SMALL, "model=llama3_8b,llama3_405b", "format=table")
    assert done.code == 0
    assert "#4 oom" in done.stdout
    assert done.stdout.startswith("Recommended: ") and "llama3_8b on 8 ×" in done.stdout


def test_knobs_whose_values_are_names_take_lists_and_are_refused_plainly(run_cli):
    job = sweep.load_job("parallelism.offload=[none,weights+optimizer]", "parallelism.schedule=[1f1b,zb_v]")
    assert job.given == {"offload": ("none", "optimizer+weights"), "schedule": ("1f1b", "zb_v")}
    assert "error: parallelism.offload=cpu: choose" in run_cli("search", "parallelism.offload=cpu").refusal()
