"""MindFormers' ``offset`` and recompute matrices, each [chunk][stage].

A recompute matrix counts the *first* layers of a virtual stage, so it cannot say every mix of kinds.
"""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from simlib.balance.problem import RECOMPUTE_KINDS, Problem
from simlib.formats.stages.assignment import in_model_order
from simlib.formats.text import fields_of, read_yaml
from simlib.spec.arrays import Ints
from simlib.spec.errors import InputError

SCHEDULES = ("1f1b", "interleaved", "interleaved_low_memory")
# The kinds that each matrix counts.
COUNTED = {
    "recompute": ("full",),
    "select_recompute": ("selective", "selective_comm", "full"),
    "select_comm_recompute": ("comm", "selective_comm", "full"),
}


def config_of(problem: Problem, assignment: Ints) -> dict[str, Any]:
    """Return the sections of a MindFormers YAML. Each layer recomputes at least what it was assigned."""
    by_chunk = problem.virtual_stages_by_chunk()
    heaviest_first = np.tile(RECOMPUTE_KINDS[::-1], len(assignment))
    layer_kinds = [
        np.repeat(heaviest_first, assignment[:, ::-1, virtual_stage].ravel())
        for virtual_stage in range(problem.virtual_stages)
    ]
    recompute = {
        key: np.array([len(np.trim_zeros(np.isin(own, kinds), "b")) for own in layer_kinds])[
            by_chunk
        ].tolist()
        for key, kinds in COUNTED.items()
    }
    offset = assignment.sum(axis=(0, 1)) - len(problem.group_of) // problem.virtual_stages
    return {
        "model": {"model_config": {"offset": offset[by_chunk].tolist(), "pp_interleave_num": len(by_chunk)}},
        "parallel": {"pipeline_config": {"pipeline_interleave": len(by_chunk) > 1}},
        "parallel_config": {"pipeline_stage": problem.pipeline.stages},
        "recompute_config": recompute,
    }


def config_text(problem: Problem, assignment: Ints) -> str:
    return yaml.safe_dump(config_of(problem, assignment), default_flow_style=None, sort_keys=False)


def read_assignment(path: Path, problem: Problem) -> Ints:
    return assignment_of(read_yaml(path), problem, str(path))


def assignment_of(config: dict[str, Any], problem: Problem, where: str) -> Ints:
    """Return the assignment in a whole MindFormers config, or in just its four keys."""
    given = fields_of(config)
    given |= fields_of(fields_of(given.get("model")).get("model_config"))
    given |= fields_of(given.get("recompute_config"))
    if not given.keys() & {"offset", *COUNTED}:
        raise InputError(f"{where} has no offset and no recompute: assignment= takes MindFormers' YAML")
    layers, chunks = len(problem.group_of), len(problem.virtual_stages_by_chunk())
    share, extra = divmod(layers, problem.virtual_stages)

    def matrix(key: str, least: int = 0) -> Ints:
        rows = given.get(key) or 0
        if isinstance(rows, int | float):
            rows = [layers if rows is True else rows] * problem.pipeline.stages
        if isinstance(rows, list) and not isinstance(rows[0], list):
            rows = [rows] * chunks
        return in_model_order(rows, problem, f"{where}: {key}", least)

    counts = share + matrix("offset", -share)
    if counts.sum() != layers:
        total = counts.sum() - layers + extra
        raise InputError(f"{where}: offset adds up to {total}, and {layers} layers need {extra}")
    place = np.concatenate([np.arange(count) for count in counts])
    full, selective, comm = (place < np.repeat(matrix(key), counts) for key in COUNTED)
    kinds = np.where(full, RECOMPUTE_KINDS.index("full"), selective + 2 * comm)
    for layer in np.flatnonzero(~problem.offered[problem.group_of, kinds]):
        name, kind = problem.layers.body[problem.group_of[layer]].name, RECOMPUTE_KINDS[kinds[layer]]
        raise InputError(f"{where} gives layer {layer} the kind {kind}, for which {name} has no figures")
    return problem.assign(counts, kinds)
