"""Recorded balancing cases as problems."""

import json
from pathlib import Path

from simlib.balance.problem import Group, Layers, Option, Problem
from simlib.pipeline.timeline import pipeline_named

RECORDED = Path(__file__).parent / "simlib/balance/balance_cases.json"


def load_cases(path=RECORDED):
    return {case["id"]: case for case in json.loads(path.read_text())["cases"]}


def problem_of(case):
    def group(name, layer):
        kinds = layer.get("options") or {"none": {"backward": layer["backward"], "activation": 0}}
        options = {kind: Option(each["backward"], each["activation"]) for kind, each in kinds.items()}
        return Group(name, layer.get("count", 1), layer["forward"], layer["static_memory"], options)

    given = case["input"]
    body = tuple(group(layer["name"], layer) for layer in given["groups"])
    layers = Layers(group("head", given["head"]), body, group("tail", given["tail"]))
    pipeline = pipeline_named(*(given[key] for key in ("schedule", "stages", "chunks", "microbatches")))
    return Problem(layers, pipeline, given["memory_limit"], given["constant_memory"])
