"""The balancer beside SAPP-PPB's recorded ILP runs, and the timeline beside plain Python.

Usage: python benchmarks/balance.py [BALANCE_CASES.json]
"""

import json
import sys
from math import isclose
from pathlib import Path
from time import process_time
from timeit import repeat
from typing import Any

import numpy as np

from simlib.balance.problem import Group, Layers, Option, Problem
from simlib.balance.solver import balance
from simlib.pipeline.order import FORWARD, KINDS
from simlib.pipeline.timeline import FORWARD_TIME, INPUT_GRAD_TIME, TIME_ROWS, pipeline_named

RECORDED = Path(__file__).parents[1] / "tests/simlib/balance/balance_cases.json"


def load_cases(path: Path = RECORDED) -> dict[str, Any]:
    return {case["id"]: case for case in json.loads(path.read_text())["cases"]}


def problem_of(case: dict[str, Any]) -> Problem:
    def group(name: str, layer: dict[str, Any]) -> Group:
        kinds = layer.get("options") or {"none": {"backward": layer["backward"], "activation": 0}}
        options = {kind: Option(each["backward"], each["activation"]) for kind, each in kinds.items()}
        return Group(name, layer.get("count", 1), layer["forward"], layer["static_memory"], options)

    given = case["input"]
    body = tuple(group(layer["name"], layer) for layer in given["groups"])
    layers = Layers(group("head", given["head"]), body, group("tail", given["tail"]))
    pipeline = pipeline_named(*(given[key] for key in ("schedule", "stages", "chunks", "microbatches")))
    return Problem(layers, pipeline, given["memory_limit"], given["constant_memory"])


def compare_balancers(path: Path) -> None:
    cases = {name: case for name, case in load_cases(path).items() if case["best_known_end_time"]}
    balance(problem_of(next(iter(cases.values()))), effort=1e-3)  # load the compiled code
    print("| Case | Stages, chunks, micro-batches | Ours, ms | CPU s | Bound, ms | ILP, ms | CPU s | Gain |")
    print("|---" * 8 + "|")
    for name, case in cases.items():
        start = process_time()
        answer = balance(problem_of(case))
        cpu_s = process_time() - start
        ilp = min((run for run in case["reference"] if run["fits"]), key=lambda run: run["end_time"])
        shape = "{stages}, {chunks}, {microbatches}".format_map(case["input"])
        print(
            f"| {name} | {shape} | {answer.end_time_ms:,.0f} | {cpu_s:.2f} | {answer.lower_bound_ms:,.0f} "
            f"| {ilp['end_time']:,.0f}{'*' * (ilp['status'] == 'time_limit')} | {ilp['cpu_seconds']:.2f} "
            f"| {1 - answer.end_time_ms / ilp['end_time']:.1%} |"
        )


def plain_end_time(
    orders: list[list[tuple[bool, int, int]]], forward: list[float], backward: list[float]
) -> float:
    """Run each stage's (is forward, virtual stage, micro-batch) as inputs allow, until all are done."""
    ended: dict[tuple[bool, int, int], float] = {}
    clocks, cursors = [0.0] * len(orders), [0] * len(orders)
    while len(ended) < sum(map(len, orders)):
        for stage, order in enumerate(orders):
            while cursors[stage] < len(order):
                is_forward, virtual_stage, microbatch = operation = order[cursors[stage]]
                if is_forward:
                    ready = ended.get((True, virtual_stage - 1, microbatch)) if virtual_stage else 0.0
                elif virtual_stage + 1 < len(forward):
                    ready = ended.get((False, virtual_stage + 1, microbatch))
                else:
                    ready = ended.get((True, virtual_stage, microbatch))
                if ready is None:
                    break
                duration = forward[virtual_stage] if is_forward else backward[virtual_stage]
                ended[operation] = clocks[stage] = max(clocks[stage], ready) + duration
                cursors[stage] += 1
    return max(clocks)


def compare_timelines(stages: int = 16, chunks: int = 4, microbatches: int = 128) -> None:
    """Both sides are given the order of operations ready made."""
    pipeline = pipeline_named("interleaved", stages, chunks, microbatches)
    times = np.zeros((TIME_ROWS, pipeline.virtual_stages))
    times[[FORWARD_TIME, INPUT_GRAD_TIME]] = np.random.default_rng(0).uniform(
        1, 2, (2, pipeline.virtual_stages)
    )
    orders = []
    for stage in range(stages):
        codes = pipeline.schedule.operations(stage).tolist()
        numbers = {code: iter(range(microbatches)) for code in codes}
        orders.append([(c % KINDS == FORWARD, c // KINDS * stages + stage, next(numbers[c])) for c in codes])
    plain = orders, times[FORWARD_TIME].tolist(), times[INPUT_GRAD_TIME].tolist()
    assert isclose(plain_end_time(*plain), pipeline.finish_times(times).max())
    ours_s = min(repeat(lambda: pipeline.finish_times(times), timer=process_time, number=500)) / 500
    plain_s = min(repeat(lambda: plain_end_time(*plain), timer=process_time, number=5)) / 5
    print(f"\nours {ours_s * 1e6:.1f} µs, plain Python {plain_s * 1e6:,.0f} µs: {plain_s / ours_s:.0f} times")


if __name__ == "__main__":
    compare_balancers(Path(sys.argv[1]) if len(sys.argv) > 1 else RECORDED)
    compare_timelines()
