"""A job's layers as our own simulator prices them, for those who have no profile."""

from typing import NamedTuple

import numpy as np

from simlib.balance.problem import Group, Layers, Option
from simlib.pipeline.timeline import LINK_TIME
from simlib.spec.arrays import Floats
from simlib.spec.errors import InputError
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.rules import broken_rule, check_job
from simlib.step import cells
from simlib.step.plan import Plan, cell_table, usable_gib
from simlib.step.stack import Stack

MB = 2**20
MS = 1e-3


class JobLayers(NamedTuple):
    layers: Layers
    memory_limit_mb: float
    constant_memory_mb: float
    """The largest workspace of any block, under any kind."""
    p2p_time_ms: float
    """Over the slowest link."""


def layers_of(job: Job) -> JobLayers:
    """Price one block of each run under each kind, on one device of the job's layout."""
    check_job(job)
    if reason := broken_rule(job):
        raise InputError(reason)
    plan = Plan(job)
    runs = [count for _, count in plan.stack.lowered.body]
    tables = [_alone(job, plan.stack, run) for run in range(len(runs))]
    names = ["layers"] if len(runs) == 1 else [f"layers_{sum(runs[:run])}" for run in range(len(runs))]
    body = tuple(
        _group(name, count, {kind: rows[1] for kind, rows in table.items()})
        for name, count, table in zip(names, runs, tables, strict=True)
    )
    head, _, tail = tables[0]["none"]
    workspace = max(rows[:, cells.WORKSPACE_BYTES].max() for table in tables for rows in table.values())
    return JobLayers(
        Layers(_group("head", 1, {"none": head}), body, _group("tail", 1, {"none": tail})),
        usable_gib(job) * GIB / MB,
        float(workspace) / MB,
        float(plan.times_s[LINK_TIME].max()) / MS,
    )


def _alone(job: Job, stack: Stack, run: int) -> dict[str, Floats]:
    """Return, for each kind, three cells: the first block, one block of a run, and the last block."""
    short = stack._replace(kinds=np.array([0, run + 1, stack.kinds[-1]]))
    layouts = {
        kind: job.parallelism.but(recompute=kind, recompute_layers=None) for kind in cells.RECOMPUTE_MODES
    }
    return {kind: cell_table(job.with_layout(layout), short, (0, 1, 0)) for kind, layout in layouts.items()}


def _group(name: str, count: int, rows: dict[str, Floats]) -> Group:
    plain = rows["none"].tolist()
    options = {
        kind: Option((row[cells.INPUT_GRAD_S] + row[cells.WEIGHT_GRAD_S]) / MS, row[cells.SAVED_BYTES] / MB)
        for kind, row in rows.items()
    }
    static_mb = (plain[cells.WEIGHT_BYTES] + plain[cells.GRADIENT_BYTES] + plain[cells.OPTIMIZER_BYTES]) / MB
    return Group(
        name, count, plain[cells.FORWARD_S] / MS, static_mb, options, plain[cells.WEIGHT_GRAD_S] / MS
    )
