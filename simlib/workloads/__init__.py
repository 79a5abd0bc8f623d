"""Lowering: each kind of model becomes one device's layers. A new kind is a module and a line here."""

from functools import lru_cache
from typing import Any, Protocol

from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.model import Model
from simlib.workloads import dlrm, gemms, traced, transformer
from simlib.workloads.layer import Lowered, Totals


class Workload(Protocol):
    """What a workload's module provides."""

    @property
    def KNOBS(self) -> tuple[str, ...]:
        """The knobs that ``lower`` reads."""

    def lower(self, job: Job, ends_together: bool) -> Lowered: ...

    def totals(self, model: Any, seq_len: int, framework: Framework) -> Totals: ...


WORKLOADS: dict[str, Workload] = {"transformer": transformer, "torch": traced, "gemms": gemms, "dlrm": dlrm}


def totals_of(job: Job) -> Totals:
    return _totals(job.model, job.train.seq_len, job.framework)


@lru_cache(maxsize=256)
def _totals(model: Model, seq_len: int, framework: Framework) -> Totals:
    return WORKLOADS[model.kind].totals(model, seq_len, framework)
