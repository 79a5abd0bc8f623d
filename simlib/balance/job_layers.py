"""A job's layers as our own simulator prices them, for those who have no profile."""

import warnings
from itertools import groupby
from typing import NamedTuple, get_args

import numpy as np

from simlib.balance.problem import Group, Layers, Option
from simlib.pipeline.timeline import LINK_TIME
from simlib.spec.errors import InputError
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.spec.parallelism import Recompute
from simlib.spec.rules import broken_rule, check_job
from simlib.step.cost import BlockCost
from simlib.step.host import host_overflow
from simlib.step.plan import Plan, kind_costs, usable_gib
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
    """Price each run of like blocks under each mode of recomputation, at the run's mean expert imbalance."""
    check_job(job)
    if reason := broken_rule(job):
        raise InputError(reason)
    plan, imbalance = Plan(job), block_imbalance(job)
    if overflow := host_overflow(job, plan.host_memory_gib):
        warnings.warn(f"balance keeps to the devices' memory alone, but {overflow}", stacklevel=1)
    runs = [(kind, len(list(blocks))) for kind, blocks in groupby(plan.blocks.pattern.kinds.tolist())]
    groups, start, workspace_bytes = [], 0, 0.0
    for kind, count in runs:
        mean = np.tile(imbalance[start : start + count].mean(axis=0), (len(plan.blocks.pattern.counts), 1))
        end = "head" if start == 0 else "tail" if start + count == len(imbalance) else None
        costs = {
            mode: BlockCost._make(float(column[kind]) for column in kind_costs(job, plan.blocks, mode, mean))
            for mode in (("none",) if end else get_args(Recompute))
        }
        groups.append(_group(end or ("layers" if len(runs) == 3 else f"layers_{start - 1}"), count, costs))
        workspace_bytes = max(workspace_bytes, *(cost.workspace_bytes for cost in costs.values()))
        start += count
    return JobLayers(
        Layers(groups[0], tuple(groups[1:-1]), groups[-1]),
        usable_gib(job) * GIB / MB,
        workspace_bytes / MB,
        float(plan.times_s[LINK_TIME].max()) / MS,
    )


def _group(name: str, count: int, costs: dict[str, BlockCost]) -> Group:
    plain = costs["none"]
    options = {
        mode: Option((cost.input_grad_s + cost.weight_grad_s) / MS, cost.saved_bytes / MB)
        for mode, cost in costs.items()
    }
    return Group(name, count, plain.forward_s / MS, plain.state_bytes / MB, options, plain.weight_grad_s / MS)
