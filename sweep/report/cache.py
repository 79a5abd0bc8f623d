"""A lookahead cache's counters and a routing, as JSON, files, a plot and tables."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simlib.embedding.shares import Shares
from simlib.spec.arrays import Ints
from simlib.spec.fields import GIB
from sweep.files import write_csv
from sweep.report.base import Record, Report
from sweep.report.terminal import print_table

BATCHES, ASSIGNMENT = "batches.csv", "assignment.jsonl"
MIB = 2**20
MEANINGS = {
    "lookups": "with repeats",
    "distinct": "rows that a batch uses",
    "hits": "already in the cache",
    "prefetch": "fetched from the server",
    "evict": "written back",
    "sync_now": "in the next batch too",
    "sync_later": "synced in the background",
    "evict_unique": "of those, need no sync",
}


@dataclass(kw_only=True)
class CacheReport(Report):
    folder: Path
    """It already holds the files that were written batch by batch."""
    source: str
    settings: dict[str, Any]
    totals: dict[str, int]
    hits: Ints
    peak_rows: Ints
    """Entry L - 1 is for lookahead L, here and in ``hits``."""
    longest_lookahead: int | None
    shares: Shares
    exact: list[dict[str, Any]]
    is_routed: bool

    def _at(self, lookahead: int) -> dict[str, Any]:
        rows = int(self.peak_rows[lookahead - 1])
        return {
            "hit_rate": _share(int(self.hits[lookahead - 1]), self.totals["distinct"]),
            "peak_rows": rows,
            "peak_bytes": rows * self.settings["row_bytes"],
        }

    def metrics(self) -> dict[str, Any]:
        totals = self.totals
        return {
            **totals,
            **self._at(self.settings["lookahead"]),
            "skippable_share": _share(totals["evict_unique"], totals["sync_later"]),
            "longest_lookahead": self.longest_lookahead,
            "fetched_saved_share": _share(
                totals["contiguous_fetched"] - totals["fetched"], totals["contiguous_fetched"]
            ),
            "shared_sync_now": self.shares.shared_sync_now,
            "shared_sync_later": totals["shared"] - self.shares.shared_sync_now,
        }

    def __post_init__(self) -> None:
        shares, overlap = self.shares, self.shares.overlap()
        by_trainer = zip(shares.rows.tolist(), shares.sync_now.tolist(), shares.shared.tolist(), strict=True)
        self.record = {
            **self.metrics(),
            **self.settings,
            "per_trainer": [
                {"trainer": n, "rows": rows, "sync_now": now, "sync_later": rows - now, "shared": shared}
                for n, (rows, now, shared) in enumerate(by_trainer)
            ],
            "overlap": None if overlap is None else overlap.tolist(),
            "exact": self.exact,
        }

    def write(self, folder: Path, draws: bool) -> list[Path]:
        table, plot = folder / "lookaheads.csv", folder / "lookaheads.png"
        write_csv(table, [{"lookahead": n, **self._at(n)} for n in range(1, len(self.hits) + 1)])
        if draws:
            self._draw(plot)
        return [folder / BATCHES, *[folder / ASSIGNMENT] * self.is_routed, table, *[plot] * draws]

    def print_json(self, record: Record) -> None:
        """Print one object. The assignment is copied from its file, since it is as long as the data."""
        print(json.dumps(record, allow_nan=False)[:-1], end="")
        if self.is_routed:
            print(', "assignment": [', end="")
            with (self.folder / ASSIGNMENT).open(encoding="utf-8") as file:
                for step, line in enumerate(file):
                    print("," * bool(step) + line.rstrip(), end="")
            print("]", end="")
        print("}", flush=True)

    def print(self) -> None:
        record = self.record
        print_table(
            f"{record['batches']:,} batches of {record['batch_size']:,} from {self.source}, "
            f"lookahead {record['lookahead']}",
            [
                {"counter": name, "total": record[name]}
                | {"per batch": f"{record[name] / record['batches']:,.1f}", "": meaning}
                for name, meaning in MEANINGS.items()
            ],
        )
        if self.is_routed:
            print_table(f"Rows of each trainer, with routing={record['routing']}", record["per_trainer"])
        if self.exact:
            print_table("Rows fetched: as routed, the MILP's best, and its bound", self.exact)
        print(*self._remarks(), sep="\n")

    def _remarks(self) -> list[str]:
        record = self.record
        lines = [
            f"Hit rate {record['hit_rate']:.1%}. "
            f"{record['skippable_share']:.1%} of background sync can be skipped.",
            f"The cache needs {record['peak_rows']:,} rows, or {record['peak_bytes']:,} bytes "
            f"at row_bytes={record['row_bytes']}.",
        ]
        if longest := self.longest_lookahead:
            capacity = f"capacity_gib={record['capacity_gib']:g}"
            if longest == record["max_lookahead"]:
                more = "" if longest >= record["batches"] else " Raise max_lookahead to try longer ones."
                lines.append(f"Every lookahead up to {longest} fits {capacity}.{more}")
            else:
                too_long = f" lookahead={record['lookahead']} does not." * (record["lookahead"] > longest)
                lines.append(f"The longest lookahead that fits {capacity} is {longest}.{too_long}")
        if record["lookahead"] > record["batches"]:
            lines.append("The lookahead exceeds the batches read, so longer data may need a larger cache.")
        if self.is_routed:
            caches = "warm" if record["warm"] else "empty"
            saved = f", {record['fetched_saved_share']:.1%} fewer than contiguous slices"
            lines += [
                f"With {caches} caches the trainers fetch {record['fetched']:,} rows"
                f"{saved * (record['routing'] == 'optimized')}. "
                f"Each batch's busiest adds up to {record['busiest']:,}.",
                f"They overlap in {record['shared']:,} rows, "
                f"of which {record['shared_sync_now']:,} are sync now.",
            ]
        if dropped := record["dropped_examples"]:
            lines.append(f"The last {dropped:,} examples fill no batch, and are left out.")
        return lines

    def _draw(self, path: Path) -> None:
        from matplotlib.ticker import MaxNLocator, PercentFormatter  # matplotlib takes a second to import

        from sweep.report.plots import figure

        record = self.record
        chosen = record["lookahead"]
        shown = min(len(self.hits), max(record["batches"], chosen))
        size_mib = self.peak_rows[:shown] * float(record["row_bytes"]) / MIB
        rate = self.hits[:shown] / max(record["distinct"], 1)
        title = f"Lookahead cache on {self.source}, batches of {record['batch_size']:,}"
        with figure(path, title) as drawn:
            left, right = drawn.subplots(1, 2)
            size_label = f"cache size, MiB, at {record['row_bytes']} bytes a row"
            for axes, values, label in ((left, rate, "hit rate"), (right, size_mib, size_label)):
                axes.plot(np.arange(1, shown + 1), values)
                axes.plot(chosen, values[chosen - 1], "o", color="C1", label=f"lookahead {chosen}")
                axes.set(xlabel="lookahead, batches", ylabel=label)
                axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            if (capacity_mib := (record["capacity_gib"] or np.inf) * GIB / MIB) <= 2 * size_mib[-1]:
                right.axhline(capacity_mib, color="C3", linestyle="--", label="capacity")
            left.yaxis.set_major_formatter(PercentFormatter(1))
            left.set_ylim(bottom=0)
            right.set_ylim(bottom=0)
            right.legend(loc="lower right")


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
