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
from simlib.step.plan import Plan, block_table, usable_gib
from simlib.step.routing import block_imbalance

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
    """Price one block of each run under each kind, on one device, at the run's mean expert imbalance."""
    check_job(job)
    if reason := broken_rule(job):
        raise InputError(reason)
    plan = Plan(job)
    runs, starts = plan.stack.runs, np.cumsum(plan.stack.runs) - plan.stack.runs
    imbalance = np.add.reduceat(block_imbalance(job), starts) / runs
    tables = {kind: block_table(job, plan.stack, kind, imbalance) for kind in cells.RECOMPUTE_MODES}
    body = tuple(
        _group(
            "layers" if len(runs) == 3 else f"layers_{starts[run] - 1}",
            runs[run],
            {kind: rows[run] for kind, rows in tables.items()},
        )
        for run in range(1, len(runs) - 1)
    )
    head, *_, tail = tables["none"]
    workspace = max(rows[:, cells.WORKSPACE_BYTES].max() for rows in tables.values())
    return JobLayers(
        Layers(_group("head", 1, {"none": head}), body, _group("tail", 1, {"none": tail})),
        usable_gib(job) * GIB / MB,
        float(workspace) / MB,
        float(plan.times_s[LINK_TIME].max()) / MS,
    )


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
