import html
import json
import re
import shlex
from pathlib import Path

import pytest

SMALL = ["devices=8", "train.global_batch=16", "train.seq_len=2048", "model.layers=8"]
MOE = [*SMALL, "model=qwen3_30b_a3b", "model.experts=16", "parallelism.ep=4", "parallelism.tp=1"]
EXAMPLE = Path(__file__).parents[3] / "examples/launch/llama3_70b.sh"


def test_the_target_chooses_the_framework_and_its_rules(run_cli):
    files = run_cli("export", "to=torchtitan", *SMALL, "parallelism=fsdp").result["files"]
    naming = {Path(file).name for file in files if "torchtitan 0.3.0" in Path(file).read_text()}
    assert naming >= {"launch.sh", "shardsweep_job.py"}
    gpipe = ["framework=generic", "parallelism.pp=2", "parallelism.schedule=gpipe"]
    assert "schedule=gpipe" in run_cli("export", "to=megatron", *SMALL, *gpipe).refusal()
    assert "megatron?" in run_cli("export", "to=megatorn").refusal()


def test_the_example_is_read_and_its_harmless_flags_are_not_listed(run_cli):
    done = run_cli("simulate", f"job={EXAMPLE}")
    assert (done.result["params"], done.result["parallelism"]["dp"]) == (70_553_706_496, 2)
    assert "--lr" not in done.stderr


def test_a_search_improves_on_the_flags_and_writes_new_ones(run_cli):
    layout = ["parallelism.tp=8", "parallelism.recompute=full"]
    Path("flags.txt").write_text(shlex.join(run_cli("export", *SMALL, *layout).result["args"]))
    found = run_cli(
        "search", "job=flags.txt", "devices=8", "search=exhaustive", "output_dir=o", "plots=false"
    )
    best, baseline = found.result["best"], found.result["baseline"]
    assert (baseline["parallelism"]["kp2"], baseline["parallelism"]["recompute"]) == (8, "full")
    assert found.result["speedup"] == pytest.approx(baseline["step_time_s"] / best["step_time_s"])
    assert found.result["speedup"] > 1
    for words, result in [(r["overrides"], r) for r in (best, baseline)] + [(["job=o/launch.sh"], best)]:
        assert run_cli("simulate", *words).result["step_time_s"] == pytest.approx(result["step_time_s"])


def test_only_recorded_loads_give_a_map_beside_the_launch_file(run_cli):
    words = ["search", *MOE, "parallelism.placement=global", "search=exhaustive", "plots=false"]
    contiguous = run_cli(*words, "output_dir=made_up").result["contiguous"]
    read = run_cli("simulate", "job=made_up/launch.sh").result
    assert read["parallelism"] == contiguous["parallelism"]
    assert not Path("made_up/expert_map.json").exists()
    Path("loads.json").write_text(json.dumps([list(range(1, 17))] * 8))
    assert run_cli(*words, "routing.loads=loads.json", "output_dir=recorded").code == 0
    assert sorted(json.loads(Path("recorded/expert_map.json").read_text())["placement"][0]) == [*range(16)]


def test_the_users_own_script_is_not_overwritten(run_cli):
    Path("launch.sh").write_text(EXAMPLE.read_text())
    done = run_cli("export", "job=launch.sh", "output_dir=.")
    assert done.code == 2 and "could overwrite the input" in done.stderr
    assert Path("launch.sh").read_text() == EXAMPLE.read_text()


def test_mindspeed_in_fp16_keeps_whole_master_weights(run_cli):
    done = run_cli("export", "to=mindspeed", "hardware=ascend_910b", *SMALL, "train.dtype=fp16")
    assert "--reuse-fp32-param" not in done.result["args"]


def test_a_grids_report_has_the_script_that_launches_its_best(run_cli):
    rows = run_cli("simulate", "-m", *SMALL, "parallelism.tp=2,8", "output_dir=grid").objects
    shown = re.search(r'(?s)id="launch"[^>]*>(.*?)</pre>', Path("grid/report.html").read_text())[1]
    assert html.unescape(shown).strip() == Path("grid/launch.sh").read_text().strip()
    args = html.unescape(shown).split()
    best = min(rows, key=lambda row: row["step_time_s"])
    assert args[args.index("--tensor-model-parallel-size") + 1] == str(best["parallelism"]["kp2"])
