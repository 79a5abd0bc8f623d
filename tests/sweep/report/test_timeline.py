import json
from itertools import pairwise

import pytest

JOB = ("devices=4", "train.global_batch=8", "parallelism.pp=4", "output_dir=out")


def test_simulate_leaves_a_chart_and_a_trace_of_its_step(run_cli, tmp_path):
    pipeline = run_cli("simulate", *JOB, "parallelism.schedule=zb_v").result["pipeline"]
    assert (tmp_path / "out/pipeline.png").read_bytes().startswith(b"\x89PNG")
    events = json.loads((tmp_path / "out/pipeline.trace.json").read_text())["traceEvents"]
    for stage, peak_gib in enumerate(pipeline["peak_memory_gib"]):
        slices = [event for event in events if event["ph"] == "X" and event["pid"] == stage + 1]
        assert len(slices) == 8 * 2 * 3
        assert all(round(one["ts"] + one["dur"], 3) <= other["ts"] for one, other in pairwise(slices))
        memory_gib = [
            event["args"]["GiB"] for event in events if event["ph"] == "C" and event["pid"] == stage + 1
        ]
        assert max(memory_gib) == pytest.approx(peak_gib)
    assert max(event.get("ts", 0) for event in events) == pytest.approx(pipeline["end_time_s"] * 1e6)


def test_a_step_of_millions_of_microbatches_is_drawn_in_part(run_cli, tmp_path):
    run_cli("simulate", *JOB, "train.global_batch=4000000", "parallelism.vpp=2")
    assert (tmp_path / "out/pipeline.trace.json").stat().st_size < 10e6


def test_blocking_sends_are_slower_and_warn_where_they_deadlock(run_cli):
    def simulate(*words):
        return run_cli("simulate", *JOB, "plots=false", "parallelism.vpp=2", *words).result

    overlapped, blocking = simulate(), simulate("framework.p2p_overlap=false")
    assert blocking["step_time_s"] > overlapped["step_time_s"] and not blocking["warnings"]
    (warning,) = simulate("framework.p2p_overlap=false", "parallelism.schedule=interleaved_low_memory")[
        "warnings"
    ]
    assert "deadlock" in warning
