"""What ``replay`` prints and writes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

from simlib.graph.runner import RankTimes
from sweep.report.files import write_csv, write_json
from sweep.report.terminal import note, print_table

FORMAT_VERSION = 1
FILE_NAMES = ("replay.json", "ops.csv", "ranks.csv")


class ReplayReport:
    def __init__(
        self,
        times: Sequence[RankTimes],
        settings: dict[str, Any],
        notes: Sequence[str],
        sha256: Mapping[str, str],
    ) -> None:
        self.times, self.settings = times, settings
        self.title = (
            f"replay {Path(settings['trace']).name} on {settings['devices']} × {settings['hardware']}"
        )
        self.last = max(times, key=lambda each: each.end_ns)
        self.record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "time_s": self.last.end_ns / 1e9,
            "exposed_comm_s": max(each.exposed_ns for each in times) / 1e9,
            "breakdown_s": {part: time_ns / 1e9 for part, time_ns in self.last.parts_ns.items()},
            "last_rank": self.last.ranks[0],
            "ops": _ops(times),
            **settings,
            "notes": list(notes),
            "sha256": dict(sha256),
        }

    def metrics(self) -> dict[str, float]:
        parts_s = {f"{part}_s": time_s for part, time_s in self.record["breakdown_s"].items()}
        return {name: self.record[name] for name in ("time_s", "exposed_comm_s")} | parts_s

    def write(self, folder: Path) -> list[Path]:
        record, ops, ranks = files = [folder / name for name in FILE_NAMES]
        write_json(record, self.record)
        write_csv(ops, [{"op": op, **totals} for op, totals in self.record["ops"].items()])
        write_csv(ranks, [_rank_row(each) for each in self.times])
        return files

    def print(self) -> None:
        time_ms, exposed_ms = (self.record[name] * 1e3 for name in ("time_s", "exposed_comm_s"))
        parts = [
            {"part": part, "ms": time_s * 1e3, "share": f"{time_s * 1e3 / (time_ms or 1):.1%}"}
            for part, time_s in self.record["breakdown_s"].items()
        ]
        title = f"{self.title}, backend {self.settings['backend']}\nTime: {time_ms:,.3f} ms"
        print_table(f"{title}; exposed communication, with CPU and idle time: {exposed_ms:,.3f} ms", parts)
        if ops := self.record["ops"]:
            rows = [
                {
                    "op": op,
                    "count": each["count"],
                    "bytes": each["bytes"],
                    "ms": each["time_s"] and each["time_s"] * 1e3,
                }
                for op, each in ops.items()
            ]
            print_table("Communication of one rank, hidden or not", rows)
        for sentence in self.record["notes"]:
            note(sentence)


def _ops(times: Sequence[RankTimes]) -> dict[str, dict[str, float | None]]:
    """Return each operation's totals on the rank that moves most bytes with it."""
    busiest: dict[str, tuple[float, int, float]] = {}
    for each in times:
        calls = defaultdict(list)
        for node, duration_ns in zip(each.nodes, each.durations_ns or repeat(0.0), strict=False):
            if node.call:
                calls[node.call.op].append((node.call.size_bytes, duration_ns))
        for op, made in calls.items():
            size_bytes, time_ns = map(sum, zip(*made, strict=True))
            busiest[op] = max(busiest.get(op, (0, 0, 0)), (size_bytes, len(made), time_ns))
    is_timed = any(each.durations_ns for each in times)  # another program times no single operation
    return {
        op: {"count": count, "bytes": size_bytes, "time_s": time_ns / 1e9 if is_timed else None}
        for op, (size_bytes, count, time_ns) in busiest.items()
    }


def _rank_row(times: RankTimes) -> dict[str, float]:
    parts_s = {f"{part}_s": time_ns / 1e9 for part, time_ns in times.parts_ns.items()}
    return {"rank": times.ranks[0], "ranks_alike": len(times.ranks), "time_s": times.end_ns / 1e9, **parts_s}
