"""Our own form of an assignment: ``{group: {kind: [chunk][stage]}}``, as in a result's JSON."""

from pathlib import Path
from typing import Any

import numpy as np

from simlib.balance.problem import RECOMPUTE_KINDS, Problem
from simlib.formats.text import read_json, whole_number
from simlib.spec.arrays import Ints
from simlib.spec.errors import InputError, nearest_name
from simlib.spec.result import FORMAT_VERSION


def named(problem: Problem, assignment: Ints) -> dict[str, dict[str, list[list[int]]]]:
    by_chunk = problem.virtual_stages_by_chunk()
    return {
        group.name: {kind: counts[RECOMPUTE_KINDS.index(kind)][by_chunk].tolist() for kind in group.options}
        for group, counts in zip(problem.layers.body, assignment, strict=True)
    }


def read_assignment(path: Path, problem: Problem) -> Ints:
    """Read a result.json, or its ``assignment`` alone."""
    tree = read_json(path)
    if isinstance(tree, dict) and tree.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} has another format_version than {FORMAT_VERSION}: mend it, or upgrade")
    return from_named(tree.get("assignment", tree) if isinstance(tree, dict) else tree, problem, str(path))


def from_named(tree: Any, problem: Problem, where: str) -> Ints:
    """Return an assignment that holds every layer, in order."""
    if not isinstance(tree, dict) or not all(isinstance(kinds, dict) for kinds in tree.values()):
        raise InputError(f"{where} should hold {{group: {{kind: [chunk][stage]}}}}, as result.json does")
    names = [group.name for group in problem.layers.body]
    for name in sorted(tree.keys() - names):
        raise InputError(f"{where}: the model has no group {name!r:.60}; {nearest_name(name, names)}")
    assignment, reached = np.zeros((*problem.offered.shape, problem.virtual_stages), np.int64), 0
    for group, counts in zip(problem.layers.body, assignment, strict=True):
        for kind, rows in tree.get(group.name, {}).items():
            layers = in_model_order(rows, problem, f"{where}: {group.name}.{kind:.40}")
            if kind in group.options:
                counts[RECOMPUTE_KINDS.index(kind)] = layers
            elif layers.any():
                raise InputError(
                    f"{where}: {group.name} has no kind {kind:.40}; {nearest_name(kind, group.options)}"
                )
        if counts.sum() != group.count:
            raise InputError(f"{where} places {counts.sum()} layers of {group.name}, which has {group.count}")
        used = np.flatnonzero(counts.any(axis=0))
        if used[0] < reached:
            raise InputError(
                f"{where}: {group.name} begins before the group ahead of it ends; keep their order"
            )
        reached = used[-1]
    return assignment


def in_model_order(rows: Any, problem: Problem, where: str, least: int = 0) -> Ints:
    """Return a matrix [chunk][stage] of whole numbers as one number for each virtual stage."""
    by_chunk = problem.virtual_stages_by_chunk()
    chunks, stages = by_chunk.shape
    if (
        not isinstance(rows, list)
        or [isinstance(row, list) and len(row) for row in rows] != [stages] * chunks
    ):
        raise InputError(f"{where} should be {chunks} list(s) of {stages} numbers: chunks by stages")
    values = np.empty(problem.virtual_stages, np.int64)
    values[by_chunk] = [[whole_number(value, f"{where}: an entry", least) for value in row] for row in rows]
    return values
