"""Lowering: each kind of model becomes one device's layers. A new kind is a module and a line here."""

from functools import lru_cache
from importlib import import_module
from typing import Any, Protocol, cast

from simlib.spec.framework import Framework
from simlib.spec.job import Job, Train
from simlib.spec.model import Model
from simlib.workloads.layer import Lowered, Totals

WORKLOADS = {
    "transformer": "simlib.workloads.transformer",
    "torch": "simlib.workloads.traced",
    "gemms": "simlib.workloads.gemms",
    "dlrm": "simlib.workloads.dlrm",
}
"""By ``model.kind``. Reading a config imports each of them, so none may import numba."""


class Workload(Protocol):
    """What a workload's module provides."""

    MODEL: type[Model]

    def lower(self, model: Any, job: Job, ends_together: bool) -> Lowered:
        """Return one device's layers. ``ends_together`` says that the first and last block share it."""

    def totals(self, model: Any, train: Train, framework: Framework) -> Totals: ...


@lru_cache
def workload_named(kind: str) -> Workload:
    return cast(Workload, import_module(WORKLOADS[kind]))


def lower(job: Job, ends_together: bool) -> Lowered:
    return workload_named(job.model.kind).lower(job.model, job, ends_together)
