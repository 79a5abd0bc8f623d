import csv
import json
from collections import Counter
from pathlib import Path

import pytest

DATA = Path(__file__).parents[3] / "examples/cache/clicks.csv"
CACHE = ("cache", f"data={DATA}", "batch_size=16")


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_totals_are_the_sums_of_the_batches(run_cli):
    sizes = f"table_sizes={DATA.with_name('table_sizes.txt')}"
    answer = run_cli(*CACHE, sizes, "lookahead=3", "row_bytes=10", "output_dir=out", "plots=false").result
    batches = table("out/batches.csv")
    for name in ("sync_now", "sync_later", "evict_unique", "prefetch", "hits", "evict", "fetched"):
        assert answer[name] == sum(int(batch[name]) for batch in batches) > 0
    assert answer["peak_bytes"] == 10 * answer["peak_rows"] == 10 * max(int(b["resident"]) for b in batches)
    assert answer["skippable_share"] == answer["evict_unique"] / answer["sync_later"]
    assert (answer["batches"], answer["dropped_examples"], answer["synthetic"]) == (8, 2, False)
    assert answer == json.loads(Path("out/result.json").read_text())


def test_capacity_finds_the_longest_lookahead_that_fits(run_cli):
    three, four = (run_cli(*CACHE, f"lookahead={n}").result for n in (3, 4))
    assert three["peak_rows"] < four["peak_rows"]
    capacity = f"capacity_gib={three['peak_bytes'] / 2**30}"
    fitted = run_cli(*CACHE, capacity).result
    assert (fitted["lookahead"], fitted["evict_unique"]) == (3, three["evict_unique"])
    given = run_cli(*CACHE, capacity, "lookahead=4").result
    assert (given["longest_lookahead"], given["hits"]) == (3, four["hits"])
    assert (
        "lookahead=4 does not"
        in run_cli(*CACHE, capacity, "lookahead=4", "format=table", "plots=false").stdout
    )
    assert "no lookahead fits" in run_cli(*CACHE, "capacity_gib=1e-7").refusal(3)


def test_the_assignment_is_even_and_fetches_what_is_reported(run_cli):
    words = "trainers=2", "routing=optimized", "batches=2", "exact_time_limit_s=5", "output_dir=out"
    answer = run_cli(*CACHE, *words, "plots=false").result
    assignment = [json.loads(line) for line in Path("out/assignment.jsonl").read_text().splitlines()]
    assert assignment == answer["assignment"]
    assert [Counter(batch) for batch in assignment] == [{0: 8, 1: 8}] * 2
    examples = table(DATA)
    needed = {
        (step, trainer, column, examples[16 * step + at][column])
        for step, batch in enumerate(assignment)
        for at, trainer in enumerate(batch)
        for column in ("C1", "C2", "C3", "C4")
    }
    assert answer["fetched"] == len(needed) == sum(each["rows"] for each in answer["per_trainer"])
    assert answer["fetched"] < answer["contiguous_fetched"]
    assert answer["overlap"][0][1] == answer["shared"] == answer["fetched"] - answer["distinct"]
    (exact,) = answer["exact"]
    assert exact["lower_bound"] <= exact["fetched"] == int(table("out/batches.csv")[0]["fetched"])


def test_one_warm_trainer_fetches_what_the_cache_prefetches(run_cli):
    answer = run_cli(*CACHE, "lookahead=3", "warm=true").result
    assert answer["fetched"] == answer["prefetch"] < answer["distinct"]


def test_without_data_a_seeded_trace_stands_in_and_says_so(run_cli):
    first, again, other = (run_cli("cache", "batch_size=32", "batches=5", f"seed={n}") for n in (0, 0, 1))
    assert "power-law trace" in first.stderr
    assert (first.result["synthetic"], first.result["lookups"]) == (True, 5 * 32 * 26)
    assert first.result["hits"] == again.result["hits"] != other.result["hits"]


def test_a_run_is_tracked_with_its_files(run_cli, store):
    answer = run_cli(*CACHE, "lookahead=3", "trainers=2", "tracking=mlflow").result
    client = store.client
    (run,) = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert (run.data.metrics["hits"], run.data.params["lookahead"]) == (answer["hits"], "3")
    names = {each.path for each in client.list_artifacts(run.info.run_id)}
    assert names == {"batches.csv", "assignment.jsonl", "lookaheads.csv", "lookaheads.png", "result.json"}


def test_a_late_fault_leaves_earlier_results_whole(run_cli):
    run_cli(*CACHE, "output_dir=out", "plots=false")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    Path("cut.csv").write_text(DATA.read_text() + "0,1\n")
    assert "cut.csv, line 132" in run_cli("cache", "data=cut.csv", "batch_size=8", "output_dir=out").refusal()
    assert before == {path: path.read_bytes() for path in Path("out").iterdir()}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trainers=3", "trainers=3 does not divide batch_size=256"),
        (f"data={DATA}", "holds 130 examples, fewer than one batch"),
        ("data=missing.csv", "missing.csv: No such file"),
        ("lookahead=0", "lookahead"),
        ("warm=true|exact_time_limit_s=1", "empty caches"),
    ],
)
def test_bad_input_is_named(run_cli, words, message):
    assert message in run_cli("cache", *words.split("|")).refusal()
