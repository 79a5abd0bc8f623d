"""What is believed of a cluster before its first run, from conf/belief.yaml."""

from dataclasses import dataclass, replace
from functools import cache
from math import log2

from simlib import Job
from sweep.accuracy.fit import Parameter, fitted
from sweep.config.presets import SHIPPED
from sweep.config.schema import validate
from sweep.config.yaml_file import read_yaml


@dataclass(frozen=True, kw_only=True)
class Cause:
    """One way in which a real cluster may be slower or faster than its presets."""

    keys: tuple[str, ...]
    spread: float
    is_rate: bool = False
    """Whether a slowdown divides the constants. Otherwise it multiplies them."""
    faulty_share: float = 0.0
    worst: int = 2

    @property
    def probes(self) -> list[float]:
        """The slowdowns at which a layout is simulated: 2, 4 and so on up to the worst."""
        return [2.0**power for power in range(1, int(log2(self.worst)) + 1)]

    def applied(self, job: Job, slowdown: float) -> Job:
        """Return the job on a cluster that this cause slows down so many times."""
        group, _, _ = self.keys[0].partition(".")
        first, *others = (key.partition(".")[2] for key in self.keys)
        parameter = Parameter(group, first, self.spread, also=tuple(others))  # type: ignore[arg-type]
        factors = {parameter: 1 / slowdown if self.is_rate else slowdown}
        return replace(job, **{group: fitted(getattr(job, group), factors)})


@dataclass(frozen=True, kw_only=True)
class ErrorPrior:
    common: float
    by_layout: tuple[float, ...]
    knobs_apart: float
    own_share: float
    repeat: float


@dataclass(frozen=True, kw_only=True)
class MemoryPrior:
    faulty_share: float
    least_share: float
    by_layout: float
    measured_spread: float


@dataclass(frozen=True, kw_only=True)
class Priors:
    causes: dict[str, Cause]
    error: ErrorPrior
    memory: MemoryPrior


@cache
def priors() -> Priors:
    return validate(Priors, read_yaml(SHIPPED / "belief.yaml"))
