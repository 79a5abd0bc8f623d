"""What ``replay`` prints and writes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from simlib.formats.traces.aicb_writer import write_workload
from simlib.graph.chain import log_of
from simlib.graph.log import CommLog
from simlib.graph.runner import RankTimes
from sweep.files import replacing, write_csv
from sweep.report.base import Record, Report
from sweep.report.replay_calls import CallRow, op_totals, size_text
from sweep.report.terminal import note, print_table

MAX_SHOWN = 24
"""Rows of a table or a plot. The files have them all."""
MAX_FINDINGS = 8


class ReplayReport(Report):
    def __init__(
        self,
        times: Sequence[RankTimes],
        calls: Sequence[CallRow],
        settings: Record,
        details: Record,
        log: CommLog | None,
    ) -> None:
        """``details`` holds the record's ``phases``, ``findings``, ``notes`` and the like."""
        self.times, self.calls, self.settings = times, calls, settings
        self.title = (
            f"replay {Path(settings['trace']).name} on {settings['devices']} × {settings['hardware']}"
        )
        last = max(times, key=lambda each: each.end_ns)
        self.log = log or log_of(last.nodes, settings["devices"])
        self.record = {
            "time_s": last.end_ns / 1e9,
            "exposed_comm_s": max(each.exposed_ns for each in times) / 1e9,
            "breakdown_s": {part: time_ns / 1e9 for part, time_ns in last.parts_ns.items()},
            "last_rank": last.ranks[0],
            "ops": op_totals(calls),
            "calls": [asdict(row) for row in calls],
            **settings,
            **details,
        }

    def metrics(self) -> dict[str, float | None]:
        return metrics_of(self.record)

    def write(self, folder: Path, draws: bool) -> list[Path]:
        files = [folder / f"{name}.csv" for name in ("ops", "calls", "ranks", "aicb_workload")]
        ops, calls, ranks, workload = files
        write_csv(ops, [{"op": op, **totals} for op, totals in self.record["ops"].items()])
        write_csv(calls, self.record["calls"])
        write_csv(ranks, [_rank_row(each) for each in self.times])
        with replacing(workload) as draft:
            write_workload(draft, self.log, self.settings["devices"])
        if draws and self.calls:
            from sweep.report.replay_plots import plot_calls

            plot_calls(plot := folder / "calls.png", self.title, self._costliest())
            files.append(plot)
        return files

    def print(self) -> None:
        record = self.record
        time_ms, exposed_ms = (record[name] * 1e3 for name in ("time_s", "exposed_comm_s"))
        parts = [
            {"part": part, "ms": time_s * 1e3, "share": f"{time_s * 1e3 / (time_ms or 1):.1%}"}
            for part, time_s in record["breakdown_s"].items()
        ]
        title = f"{self.title}, backend {record['backend']}\nRead as {record['trace_format']}"
        title += (
            f"\nTime: {time_ms:,.3f} ms; exposed communication, with CPU and idle time: {exposed_ms:,.3f} ms"
        )
        print_table(title, parts)
        if record["phases"]:
            rows = [_phase_row(name, phase) for name, phase in record["phases"].items()]
            print_table("Start-up and the mean step", rows)
        if shown := self._costliest():
            cut = f": the costliest {len(shown)} of {len(self.calls):,}" * (len(shown) < len(self.calls))
            print_table(f"Communication of one rank, hidden or not{cut}", [*map(_call_row, shown)])
        if findings := record["findings"]:
            rows = [
                {"": each["finding"], "op": each["op"], "size": size_text(each["size_bytes"])}
                | {"excess ms": each["excess_s"] * 1e3, "what": each["text"]}
                for each in findings[:MAX_FINDINGS]
            ]
            cut = f": the costliest {MAX_FINDINGS} of {len(findings):,}" * (len(findings) > MAX_FINDINGS)
            print_table(f"What stands out, if the log is from {record['hardware']}{cut}", rows)
        for sentence in record["notes"]:
            note(sentence)

    def _costliest(self) -> list[CallRow]:
        by_cost = sorted(self.calls, key=lambda row: -max(row.logged_s or 0, row.predicted_s or 0))
        return by_cost[:MAX_SHOWN]


def metrics_of(record: Record) -> dict[str, float | None]:
    """Return what MLflow gets. A point of a grid that has no answer has nothing."""
    metrics = {name: record.get(name) for name in ("time_s", "exposed_comm_s")}
    metrics |= {f"{part}_s": time_s for part, time_s in record.get("breakdown_s", {}).items()}
    for name, phase in record.get("phases", {}).items():
        metrics[f"{name}_comm_s"] = phase["predicted_comm_s"]
    return metrics


def point_name(record: Record) -> str:
    return " ".join(f"{key}={value}" for key, value in record["varied"].items()) or "replay"


def write_grid(records: Sequence[Record], folder: Path, title: str, *, draw: bool) -> None:
    table, plot = folder / "ranking.csv", folder / "ranking.png"
    rows = [
        {"rank": rank, **each["varied"], "status": each["status"], **metrics_of(each)}
        | {"reason": each.get("reason")}
        for rank, each in enumerate(_ranked(records), 1)
    ]
    write_csv(table, rows)
    parts_s = {point_name(each): each["breakdown_s"] for each in _ranked(records) if each.get("time_s")}
    if draw and parts_s:
        from sweep.report.replay_plots import plot_grid

        plot_grid(plot, title, dict(list(parts_s.items())[:MAX_SHOWN]))


def print_grid(records: Sequence[Record], title: str) -> None:
    columns = {
        "time ms": "time_s",
        "exposed\ncomm. ms": "exposed_comm_s",
        "a step's\ncomm. ms": "step_comm_s",
    }
    rows = [
        {"#": rank, **each["varied"]}
        | {column: _ms(metrics_of(each).get(name)) for column, name in columns.items()}
        | {"reason": each.get("reason")}
        for rank, each in enumerate(_ranked(records), 1)
    ]
    print_table(title, rows)
    answers = [each for each in records if each["status"] == "ok"]
    for sentence in dict.fromkeys(
        line for each in answers for line in (f"Read as {each['trace_format']}.", *each["notes"])
    ):
        note(sentence)


def _ranked(records: Sequence[Record]) -> list[Record]:
    return sorted(records, key=lambda each: each.get("time_s", float("inf")))


def _ms(time_s: float | None) -> float | None:
    return None if time_s is None else time_s * 1e3


def _phase_row(name: str, phase: Mapping[str, Any]) -> Record:
    return {
        "": {"startup": "start-up", "rest": "after them"}.get(name, f"each of {phase['count']:,} steps"),
        "calls": round(phase["calls"]),
        "compute ms": _ms(phase["compute_s"]),
        "logged\ncomm. ms": _ms(phase["logged_comm_s"]),
        "predicted\ncomm. ms": _ms(phase["predicted_comm_s"]),
    }


def _call_row(row: CallRow) -> Record:
    return {
        "op": row.op,
        "size": size_text(row.size_bytes),
        "count": row.count,
        "bytes": round(row.bytes),
        "logged\nms": _ms(row.logged_s),
        "predicted\nms": _ms(row.predicted_s),
        "typical\ncall ms": _ms(row.logged_typical_s),
        "predicted\ncall ms": _ms(row.predicted_s and row.predicted_s / row.count),
        "straggler\nms": _ms(row.straggler_s),
    }


def _rank_row(times: RankTimes) -> dict[str, float]:
    parts_s = {f"{part}_s": time_ns / 1e9 for part, time_ns in times.parts_ns.items()}
    return {"rank": times.ranks[0], "ranks_alike": len(times.ranks), "time_s": times.end_ns / 1e9, **parts_s}
