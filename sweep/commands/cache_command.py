"""Count the embedding rows that a lookahead cache moves and holds, and route examples to trainers.

data= is Bagpipe's JSON Lines, raw Criteo or a CSV with columns C1, C2, ..., gzipped or not, or a folder of
part_N.txt files. Without it, a seeded power-law trace stands in.

Examples:
    shardsweep cache data=examples/cache/clicks.csv batch_size=16 lookahead=4
    shardsweep cache data=day_0.gz batch_size=2048 batches=2000 capacity_gib=2 row_bytes=512
    shardsweep cache data=train.txt batch_size=2048 trainers=8 routing=optimized warm=true lookahead=10
    shardsweep cache batch_size=16 batches=1 trainers=2 routing=optimized exact_time_limit_s=10
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.spec.errors import InputError
from simlib.spec.fields import Count, CountOrZero, Positive
from sweep.commands.output import note_whereabouts
from sweep.config.arguments import Arguments
from sweep.config.keys import CommandKeys
from sweep.config.layers import load_keys
from sweep.tracking import open_run

Lookahead = Annotated[int, Ge(1), Le(2**12)]


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "cache"

    data: Path | None = None
    table_sizes: Path | None = None
    batch_size: Annotated[int, Ge(1), Le(2**20)]
    batches: Count | None = None
    lookahead: Lookahead
    max_lookahead: Lookahead | None = None
    capacity_gib: Positive | None = None
    capacity_max_lookahead: Lookahead
    row_bytes: Annotated[int, Ge(1), Le(2**24)]
    trainers: Annotated[int, Ge(1), Le(2**10)] = 1
    routing: Literal["contiguous", "optimized"] = "contiguous"
    warm: bool = False
    exact_time_limit_s: Positive | None = None
    exact_batches: Count = 1
    trace_batches: Count
    exponent: Annotated[float, Ge(0), Le(10)] | None = None
    seed: CountOrZero = 0


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        raise InputError("cache has no grid: leave out -m; max_lookahead= counts every lookahead at once")
    keys = load_keys(Keys, arguments)
    _check(keys)
    from sweep.commands.cache_passes import report_on  # only now, so that --help does not wait for numba

    report = report_on(keys, fits_lookahead="lookahead" not in arguments.values)
    report.write(keys.draws)
    with open_run(keys.tracking, f"cache {report.source}", report.settings) as tracked:
        tracked.log_metrics(report.metrics())
        tracked.log_files(report.files)
    if keys.format == "json":
        report.print_json()
    else:
        report.print()
    note_whereabouts(report.folder)


def _check(keys: Keys) -> None:
    if keys.batch_size % keys.trainers:
        raise InputError(
            f"trainers={keys.trainers} does not divide batch_size={keys.batch_size}: "
            "give a batch that is a multiple of the trainers"
        )
    if keys.exact_time_limit_s and keys.warm:
        raise InputError("exact_time_limit_s solves for empty caches: leave out it or warm=true")
    if keys.data and keys.exponent is not None:
        raise InputError("exponent shapes the trace that stands in for data=: give one of them")
