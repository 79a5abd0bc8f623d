"""``cache``: the passes that it makes over its examples."""

import csv
import json
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from simlib.embedding.batches import MAX_LOOKUPS, Batch
from simlib.embedding.lookahead import Counters, LookaheadCache
from simlib.embedding.power_law import power_law_batches
from simlib.embedding.routing import Routed, Router
from simlib.embedding.routing_exact import solve_exactly
from simlib.embedding.shares import Shares
from simlib.formats.embedding.examples import ExampleReader, read_table_sizes
from simlib.formats.text import read_yaml
from simlib.spec.arrays import Ints
from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.fields import GIB
from sweep.commands.output import publish
from sweep.commands.run_folder import run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys.cache_keys import Keys
from sweep.config.layers import load_keys
from sweep.config.presets import preset_files
from sweep.files import replacing
from sweep.report.cache import ASSIGNMENT, BATCHES, CacheReport
from sweep.report.terminal import note

TRACE_MODEL, TRACE_BATCHES = "dlrm_kaggle", 400
LONGEST_FOR_A_CAPACITY = 1000
"""The window's memory grows with the lookaheads that are tried."""
ROUTED = ("fetched", "busiest", "shared", "contiguous_fetched")


def run(arguments: Arguments) -> None:
    keys = load_keys(Keys, arguments)
    report = _report_on(keys, fits_lookahead="lookahead" not in arguments.values)
    publish(report, keys, report.folder, f"cache {report.source}", report.settings)


class Source:
    """The user's examples or the seeded trace, from the start each time."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        sizes = read_table_sizes(keys.table_sizes) if keys.table_sizes else None
        self.reader = ExampleReader(keys.data, keys.batch_size, sizes) if keys.data else None
        self.name = keys.data.name if keys.data else "a power-law trace"
        self.settings: dict[str, Any] = {"data": keys.data and str(keys.data), "synthetic": not keys.data}
        if not keys.data:
            model = read_yaml(preset_files("model")[TRACE_MODEL])
            self.sizes = sizes or model["table_sizes"]
            self.settings["exponent"] = model["exponent"] if keys.exponent is None else keys.exponent
            if keys.batch_size * len(self.sizes) > MAX_LOOKUPS:
                raise InputError(f"a batch may have {MAX_LOOKUPS:,} lookups: lower batch_size")
            note(
                f"No data= was given, so this is a seeded power-law trace over {len(self.sizes)} tables "
                f"(exponent={self.settings['exponent']}, seed={keys.seed})."
            )

    def __iter__(self) -> Iterator[Batch]:
        keys = self.keys
        if self.reader:
            return islice(self.reader, keys.batches)
        trace = power_law_batches(self.sizes, self.settings["exponent"], keys.batch_size, keys.seed)
        return islice(trace, keys.batches or TRACE_BATCHES)


class Routing:
    """Routes each batch as it is read, and keeps its figures until the cache has settled that batch."""

    def __init__(self, keys: Keys, lookahead: int) -> None:
        self.keys, self.batches = keys, 0
        self.router = Router(keys.trainers, keys.routing, lookahead, keys.warm, keys.seed)
        self.baseline = Router(keys.trainers, "contiguous", lookahead, keys.warm)
        self.shares = Shares(keys.trainers)
        self.waiting: deque[tuple[int, ...]] = deque()
        self.exact: list[dict[str, Any]] = []

    def route(self, batch: Batch, file: TextIO | None) -> Ints:
        """Write the batch's assignment, and pass on its rows."""
        keys, routed = self.keys, self.router.route(*batch)
        is_optimized = keys.routing == "optimized"
        baseline = self.baseline.route(*batch) if is_optimized else routed
        exact = None
        if keys.exact_time_limit_s and self.batches < keys.exact_batches:
            exact = solve_exactly(*batch, keys.trainers, keys.exact_time_limit_s)
            self.exact.append(
                {"batch": self.batches, "routed": routed.fetched, "fetched": exact.fetched}
                | {"lower_bound": exact.lower_bound, "proved": bool(exact.proved)}
            )
        if exact and is_optimized and exact.fetched < routed.fetched:
            routed = Routed(exact.assignment, exact.fetched, *self.shares.add(batch, exact.assignment))
        else:
            self.shares.add(batch, routed.assignment)
        if file:
            print(json.dumps(routed.assignment.tolist(), separators=(",", ":")), file=file)
        self.waiting.append((routed.fetched, routed.busiest, routed.shared, baseline.fetched))
        self.batches += 1
        return batch.rows


def _report_on(keys: Keys, fits_lookahead: bool) -> CacheReport:
    """Count and route. With a capacity and ``fits_lookahead``, a first pass chooses the lookahead."""
    source, lookahead = Source(keys), keys.lookahead
    longest = keys.max_lookahead or (LONGEST_FOR_A_CAPACITY if keys.capacity_gib else lookahead)
    curve = None
    if keys.capacity_gib and fits_lookahead:
        curve = LookaheadCache(1, longest)
        deque(curve.count(batch.rows for batch in source), maxlen=0)
        lookahead = _longest_that_fits(keys, curve, longest)
    else:
        longest = max(longest, lookahead)
    cache, routing = LookaheadCache(lookahead, 1 if curve else longest), Routing(keys, lookahead)
    curve, batches = curve or cache, iter(source)
    first = next(batches)  # a file that cannot be read fails before anything is written
    folder = run_folder(keys)
    is_routed = keys.trainers > 1 or keys.routing == "optimized"
    totals = dict.fromkeys((*Counters._fields, *ROUTED), 0)
    with ExitStack() as stack:
        assignments = _draft(stack, folder / ASSIGNMENT) if is_routed else None
        table = csv.writer(_draft(stack, folder / BATCHES))
        table.writerow(["batch", *totals])
        rows = (routing.route(batch, assignments) for batch in chain([first], batches))
        for step, counters in enumerate(cache.count(rows)):
            counts = (*counters, *routing.waiting.popleft())
            table.writerow([step, *counts])
            totals = {name: totals[name] + int(n) for name, n in zip(totals, counts, strict=True)}
        fitting = _longest_that_fits(keys, curve, longest) if keys.capacity_gib else None
    del totals["resident"]
    names = ("batch_size", "row_bytes", "capacity_gib", "trainers", "routing", "warm", "seed")
    settings = source.settings | {name: getattr(keys, name) for name in names}
    return CacheReport(
        folder=folder,
        source=source.name,
        settings=settings | {"lookahead": lookahead, "max_lookahead": longest},
        totals=totals
        | {"batches": routing.batches, "dropped_examples": getattr(source.reader, "dropped", 0)},
        hits=curve.hits_by_lookahead[:longest],
        peak_rows=curve.peak_rows_by_lookahead[:longest],
        longest_lookahead=fitting,
        shares=routing.shares,
        exact=routing.exact,
        is_routed=is_routed,
    )


def _draft(stack: ExitStack, path: Path) -> TextIO:
    return stack.enter_context(stack.enter_context(replacing(path)).open("w", encoding="utf-8", newline=""))


def _longest_that_fits(keys: Keys, cache: LookaheadCache, longest: int) -> int:
    assert keys.capacity_gib
    if fitting := cache.longest_within(int(keys.capacity_gib * GIB) // keys.row_bytes):
        return min(fitting, longest)
    rows = int(cache.peak_rows_by_lookahead[0])
    raise NothingFitsError(
        f"no lookahead fits capacity_gib={keys.capacity_gib:g}: one batch alone has {rows:,} rows, "
        f"or {rows * keys.row_bytes / GIB:.3g} GiB; raise capacity_gib, or lower batch_size or row_bytes"
    )
