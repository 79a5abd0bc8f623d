"""Find the fastest layout that fits. A knob that you set is held, and a list gives its choices.

Examples:
    shardsweep search model=llama3_8b hardware=h100 devices=16 train.global_batch=64
    shardsweep search devices=16 'parallelism.tp=[2,4]' parallelism.zero=1 search=exhaustive
    shardsweep search job=examples/launch/llama3_70b.sh hardware=h100 search=exhaustive
    shardsweep search devices=24 'train.global_batch=[64,72]' search=exhaustive
    shardsweep search -m devices=8,16 tokens=1e11 search=exhaustive
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.spec.errors import InputError
from simlib.spec.fields import Count, CountOrZero, NonNegative
from sweep.config.keys import RANKING_FILES, RESULT_FILE, JobKeys


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """The ``search.`` keys."""

    sampler: Literal["tpe", "gp", "nsga2", "random", "exhaustive"] = "tpe"
    """What search=NAME sets. exhaustive runs no trials, and gp needs torch."""
    trials: Count = 40
    """How many trials Optuna runs, over all commands and workers of a study."""
    seed: CountOrZero = 0
    """The same seed gives the same trials."""
    prove: bool = True
    """After the trials, check every untried layout that could be among the ten best."""
    headroom_gib: NonNegative | None = None
    """Memory that a layout must leave free; by default the error in predicted peaks."""
    study: str | None = None
    """A name under which the trials are kept, to be resumed or shared."""
    storage: str | None = field(default=None, repr=False)
    """The URL of the study's database; by default outputs/studies.db."""
    heartbeat_s: Annotated[int, Ge(1), Le(3600)] = 3
    """How often a worker says that it is alive."""

    def check(self) -> None:
        if self.storage and not self.study:
            raise InputError("search.storage needs a name for the study: set search.study")
        if self.study and self.sampler == "exhaustive":
            raise InputError("search=exhaustive has no trials to keep: leave search.study unset")


@dataclass(frozen=True, kw_only=True)
class Keys(JobKeys):
    primary = "search"
    has_grid = True
    takes_choices = takes_batches = True
    writes = (
        *(RESULT_FILE, "job.yaml", "expert_map.json", "best/*", "contiguous/*", "trials/*", "top/*"),
        *("history.png", "importance.png", "parallel_coordinates.png", "pareto.png", *RANKING_FILES),
    )

    search: SearchSettings

    def check(self) -> None:
        super().check()
        self.search.check()
