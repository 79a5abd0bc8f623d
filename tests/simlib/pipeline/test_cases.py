"""Recorded results of SAPP-PPB's simulator, and of an independent one for the other schedules."""

import json
from pathlib import Path

import numpy as np
import pytest

from simlib.pipeline.program import DeadlockError
from simlib.pipeline.record import record_step
from simlib.pipeline.timeline import pipeline_named
from simlib.spec.schedules import SCHEDULES


def cases(name, wanted=lambda given: True):
    entries = json.loads((Path(__file__).parents[2] / "cases" / name).read_text())["cases"]
    entries = [entry for entry in entries if wanted(entry["input"])]
    return pytest.mark.parametrize("case", entries, ids=[entry["id"] for entry in entries])


def run_simulator_case(given, blocking):
    pipeline = pipeline_named(
        given["schedule"], given["stages"], given["chunks"], given["microbatches"], blocking
    )
    forward, backward, recompute, saved = (
        np.array(given[name], float).ravel() for name in ("forward", "backward", "recompute", "activation")
    )
    times = np.array([forward, backward + recompute, 0 * forward, given["p2p_time"] * pipeline.linked])
    return record_step(
        pipeline, times, recompute, saved, np.array(given["static_memory"], float)
    ), pipeline.warning


@cases("simulator_cases.json")
def test_sapp_ppb(case):
    given, reference, independent = case["input"], case["reference"], case["independent"]
    if reference["status"] == "deadlock_in_compute_order":
        with pytest.raises(DeadlockError, match=r"[FB]\d\.\d+ on stage \d waits for [FB]\d\.\d+ on stage \d"):
            run_simulator_case(given, blocking=False)
        return
    overlapped, _ = run_simulator_case(given, blocking=False)
    assert overlapped.end_time == pytest.approx(independent["latency_model_end_time"], rel=1e-9)
    assert overlapped.peak_memory == pytest.approx(independent["latency_model_peak_memory"], rel=1e-9)

    refused = reference["status"] != "ok"
    record, warning = run_simulator_case(given, blocking=refused or given["p2p_time"] > 0)
    assert bool(warning) == refused
    assert record.end_time == pytest.approx(reference.get("end_time", overlapped.end_time), rel=1e-9)
    if not refused:
        ours, theirs = record.bubbles, reference["bubbles"]
        assert record.peak_memory == pytest.approx(reference["peak_memory"], rel=1e-9)
        # SAPP-PPB takes communication from a formula and calls the rest imbalance. We time it.
        assert (
            ours["real"],
            ours["ideal"],
            ours["recomputation"],
            ours["communication"] + ours["imbalance"],
        ) == pytest.approx(
            (
                theirs["real"],
                theirs["ideal"],
                theirs.get("recompute", 0),
                theirs.get("comm", 0) + theirs["imbalance"],
            ),
            abs=1e-8,
        )
        assert (ours["communication"] > 0) == (given["p2p_time"] > 0)


def fusing_saves_nothing(given):
    """The timeline gives a fused pair the time of its two passes. Their overlap is priced in the layers."""
    passes = given["forward"] + given["backward_input"] + given["backward_weight"]
    return given.get("fused_forward_backward", passes) == passes


@cases("schedule_cases.json", fusing_saves_nothing)
def test_other_schedules(case):
    given, expected = case["input"], case["independent"]
    stages, passes = (
        given["stages"],
        [given[name] for name in ("forward", "backward_input", "backward_weight")],
    )
    pipeline = pipeline_named(
        given["schedule"], stages, SCHEDULES[given["schedule"]].chunks, given["microbatches"]
    )
    ones = np.ones(pipeline.virtual_stages)
    record = record_step(pipeline, np.outer([*passes, 0], ones), 0 * ones, ones, np.zeros(stages))
    by_stage = [[event for event in record.events() if event.stage == stage] for stage in range(stages)]
    assert (record.end_time, record.peak_memory) == (expected["end_time"], expected["peak_live_chunks"])
    assert max(events[-1].end - events[0].start for events in by_stage) == expected["longest_span"]
    assert [record.end_time - sum(e.end - e.start for e in events) for events in by_stage] == expected["idle"]
    for events, order in zip(by_stage, case.get("order", []), strict=False):
        assert [f"{e.letter}{e.chunk}.{e.microbatch}" for e in events] == order.replace("&", " ").split()
