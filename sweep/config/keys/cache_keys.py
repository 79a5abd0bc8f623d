"""Count the embedding rows that a lookahead cache moves and holds, and route examples to trainers.

Examples:
    shardsweep cache data=examples/cache/clicks.csv batch_size=16 lookahead=4
    shardsweep cache data=examples/cache/clicks.csv batch_size=16 trainers=4 routing=optimized
    shardsweep cache batch_size=64 batches=100 capacity_gib=0.001
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.spec.errors import InputError
from simlib.spec.fields import Count, CountOrZero, Positive
from sweep.config.keys import RESULT_FILE, CommandKeys

Lookahead = Annotated[int, Ge(1), Le(2**12)]


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "cache"
    writes = (RESULT_FILE, "batches.csv", "assignment.jsonl", "lookaheads.csv", "lookaheads.png")

    data: Path | None = None
    """Bagpipe's JSON Lines, raw Criteo or a CSV with columns C1, C2, ..., gzipped or not, or a folder of
    part_N.txt files. Without it, a seeded power-law trace stands in."""
    table_sizes: Path | None = None
    """The rows of each table, one a line."""
    batch_size: Annotated[int, Ge(1), Le(2**20)]
    """Examples in a batch, over all trainers."""
    batches: Count | None = None
    """How many to read; by default all, or 400 of the trace."""
    lookahead: Lookahead
    """Batches in the window. Left unset beside capacity_gib, it is the longest that fits."""
    max_lookahead: Lookahead | None = None
    """The longest to count and plot; by default lookahead, or 1,000 with a capacity."""
    capacity_gib: Positive | None = None
    """The cache's limit."""
    row_bytes: Annotated[int, Ge(1), Le(2**24)]
    """One embedding row's size."""
    trainers: Annotated[int, Ge(1), Le(2**10)] = 1
    """The trainers, which share each batch equally."""
    routing: Literal["contiguous", "optimized"] = "contiguous"
    """optimized gives examples that share rows to one trainer."""
    warm: bool = False
    """Route by what each trainer's cache already holds."""
    exact_time_limit_s: Positive | None = None
    """Also route by MILP, within this time for each batch."""
    exact_batches: Count = 1
    """How many batches the MILP takes."""
    exponent: Annotated[float, Ge(0), Le(10)] | None = None
    """The trace's skew; by default that of model=dlrm_kaggle."""
    seed: CountOrZero = 0
    """The seed of the trace and the router."""

    def check(self) -> None:
        super().check()
        if self.batch_size % self.trainers:
            raise InputError(
                f"trainers={self.trainers} does not divide batch_size={self.batch_size}: "
                "give a batch that is a multiple of the trainers"
            )
        if self.exact_time_limit_s and self.warm:
            raise InputError("exact_time_limit_s solves for empty caches: leave out it or warm=true")
        if self.data and self.exponent is not None:
            raise InputError("exponent shapes the trace that stands in for data=: give one of them")
