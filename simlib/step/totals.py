"""A job's parameters and FLOPs, whatever its layout."""

from functools import lru_cache

from simlib.spec.framework import Framework
from simlib.spec.job import Job, Train
from simlib.spec.model import Model
from simlib.techniques.adapters import totals_with_adapters
from simlib.workloads import workload_named
from simlib.workloads.layer import Totals


def totals_of(job: Job) -> Totals:
    return _totals(job.model, job.train, job.framework)


@lru_cache(maxsize=256)
def _totals(model: Model, train: Train, framework: Framework) -> Totals:
    return totals_with_adapters(workload_named(model.kind).totals(model, train, framework), train)
