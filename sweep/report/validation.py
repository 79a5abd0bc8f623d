"""Predictions beside measurements: as JSON, a CSV file, tables and a plot."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simlib.formats.measured.columns import LABELS
from simlib.spec.result import Result
from sweep.accuracy.measurements import COMPLETE, BadRow, Measurements, Prediction, Sample, time_of
from sweep.accuracy.scores import (
    Error,
    Pair,
    Scores,
    by_completeness,
    score,
    time_error_percent,
    worst_rows,
)
from sweep.files import write_csv
from sweep.report.base import Report
from sweep.report.names import layout_name
from sweep.report.terminal import Row, note, print_table

PREDICTIONS_FILE = "predictions.csv"
LISTED_BAD_ROWS = 20
LISTED_GROUPS = 20
BAND = 0.1


class ValidationReport(Report):
    def __init__(self, measurements: Measurements, pairs: Sequence[Pair]) -> None:
        self._measurements, self._pairs = measurements, pairs
        self._scored, self._loose = by_completeness(pairs)
        self._scores, self._loose_scores = score(self._scored), score(self._loose)
        self._worst = worst_rows(self._scored) or worst_rows(self._loose)
        are_runs = measurements.kind == "runs"
        self._group_name, self._unit = ("source", "s") if are_runs else ("hardware", "µs")
        predictions = {sample.line: prediction for sample, prediction in self._pairs}
        summary = {"rows": len(measurements.rows), "bad_rows": len(measurements.bad_rows)}
        self.record = {
            "kind": measurements.kind,
            "rows": [
                {"line": row.line, "status": "invalid", "reason": row.message}
                if isinstance(row, BadRow)
                else _row_record(row, predictions[row.line])
                for row in measurements.rows
            ],
            "summary": summary
            | _scores_record(self._scores)
            | {
                "worst_lines": [sample.line for sample, _ in self._worst],
                "loose": _scores_record(self._loose_scores) if self._loose else None,
            },
        }

    def metrics(self) -> dict[str, float | None]:
        by_group = {f"time_error_percent.{name}": error.percent for name, error in self._scores.time.items()}
        loose = {f"loose.{name}": value for name, value in self._loose_scores.headlines().items()}
        counts = {name: self.record["summary"][name] for name in ("rows", "bad_rows")}
        return self._scores.headlines() | loose | counts | dict(list(by_group.items())[:LISTED_GROUPS])

    def write(self, folder: Path, draws: bool) -> list[Path]:
        table, plot = folder / PREDICTIONS_FILE, folder / "accuracy.png"
        write_csv(table, self.record["rows"])
        if not (draws and self._worst):
            return [table]
        plot_accuracy(
            self._pairs, plot, f"Predicted against measured: {self._measurements.path.name}", self._unit
        )
        return [table, plot]

    def print(self) -> None:
        self._print_scores(f"Error by {self._group_name}, in percent", self._scores)
        loose_title = f"Loose checks, in percent: runs that lack one of {', '.join(COMPLETE)}"
        self._print_scores(loose_title, self._loose_scores)
        if self._worst:
            print_table("Worst rows", [self._printed_row(*pair) for pair in self._worst])
        else:
            print_table("Predictions: no row has a time", [self._printed_row(*pair) for pair in self._pairs])

    def warn(self) -> None:
        """Say on stderr what the scores leave out."""
        bad_rows = self._measurements.bad_rows
        for row in bad_rows[:LISTED_BAD_ROWS]:
            note(f"warning: {row.message}")
        if bad_rows:
            total = len(self._measurements.rows)
            note(f"Left out of the scores: {len(bad_rows)} of {total} rows. {PREDICTIONS_FILE} lists them.")
        if any(sample.peak_memory_gib and not sample.memory_kind for sample, _ in self._pairs):
            note("warning: peak_memory_gib is scored only in rows whose memory_kind is allocated")

    def _print_scores(self, title: str, scores: Scores) -> None:
        groups = sorted(scores.time.keys() | scores.memory.keys())
        rows = [self._group_row(group, scores) for group in groups]
        if len(rows) > 1:
            means = scores.headlines()
            names = ("time_error", "time_bias", "regret", "regret_of_three", "memory_error")
            rows.append(self._score_row("mean", None, *(means[f"{name}_percent"] for name in names)))
        if rows:
            print_table(title, rows)
        mistakes = {
            "ran out of memory, but said to fit": scores.missed_ooms,
            "worked, but said not to fit": scores.false_ooms,
        }
        counts = [
            {"mistake": name, "runs": each.wrong, "out of": each.rows, "percent": _tenths(each.percent)}
            for name, each in mistakes.items()
            if each.rows
        ]
        if counts:
            print_table("Out of memory" + ("" if scores is self._scores else ", in loose checks"), counts)

    def _group_row(self, group: str, scores: Scores) -> Row:
        time, memory = scores.time.get(group), scores.memory.get(group)
        timing = (time.rows, time.percent, time.bias_percent) if time else (None, None, None)
        regrets = scores.regret.get(group), scores.regret_of_three.get(group)
        return self._score_row(group, *timing, *regrets, memory.percent if memory else None)

    def _score_row(self, group: str, timed: int | None, *percents: float | None) -> Row:
        headings = ("time", "bias", "regret", "best of 3", "memory")
        figures = dict(zip(headings, map(_tenths, percents), strict=True))
        return {self._group_name: group, "timed rows": timed} | figures

    def _printed_row(self, sample: Sample, prediction: Prediction) -> Row:
        return {
            "line": str(sample.line),
            "source": sample.source or None,
            "model": sample.model or None,
            "hardware": f"{sample.job.devices} × {sample.hardware.name}" if sample.is_run else sample.group,
            "layout" if sample.is_run else "call": _work_name(sample),
            f"measured {self._unit}": sample.measured_time,
            f"predicted {self._unit}": time_of(prediction),
            "error %": _tenths(time_error_percent(sample, prediction)),
        }


def plot_accuracy(pairs: Sequence[Pair], path: Path, title: str, unit: str) -> None:
    """Draw each timed row on logarithmic axes, in its group's colour. Loose checks are grey crosses."""
    from matplotlib.ticker import LogLocator  # matplotlib is slow to import

    from sweep.report.plots import figure, legend

    points: dict[str | None, list[tuple[float, float]]] = defaultdict(list)
    for sample, prediction in pairs:
        if sample.measured_time:
            points[sample.group if sample.complete else None].append(
                (sample.measured_time, time_of(prediction))
            )
    times = [time for group in points.values() for point in group for time in point]
    ends = [min(times) / 1.5, max(times) * 1.5]
    with figure(path, title, height_in=7.5) as drawn:
        axes = drawn.add_subplot(xscale="log", yscale="log", xlim=ends, ylim=ends)
        for axis in (axes.xaxis, axes.yaxis):  # the usual labels are TeX, which our plots show as text
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ends[1] < 1000 * ends[0] else (1,)))
            axis.set_major_formatter("{x:,.10g}")
            axis.set_minor_formatter("")
        below, above = ([end * (1 + side) for end in ends] for side in (-BAND, BAND))
        axes.fill_between(ends, below, above, color="0.85", label=f"within {BAND:.0%}")
        axes.plot(ends, ends, color="0.4", linewidth=0.6)
        for place, name in enumerate(sorted(points, key=lambda name: -len(points[name]))):  # few on top
            style: dict[str, Any] = {"linewidths": 0} if name else {"color": "0.3", "marker": "x"}
            label = (
                f"{(name or 'loose checks')[:30]} ({len(points[name])})" if place < LISTED_GROUPS else None
            )
            measured, predicted = zip(*points[name], strict=True)
            size = 8 if len(measured) > 200 else 22
            axes.scatter(measured, predicted, s=size, alpha=0.75, label=label, zorder=3, **style)
        axes.set(xlabel=f"measured, {unit}", ylabel=f"predicted, {unit}")
        legend(axes)


def _row_record(sample: Sample, prediction: Prediction) -> dict[str, Any]:
    record: dict[str, Any] = {"line": sample.line, "status": "ok"}
    record |= {label: text for label in LABELS if (text := getattr(sample, label))}
    record["hardware"] = sample.hardware.name
    if isinstance(prediction, Result):
        record |= {
            "status": prediction.status,
            "reason": prediction.reason,
            "framework": sample.framework.name,
            "layout": _work_name(sample),
            "complete": sample.complete,
            "step_time_s": prediction.step_time_s,
            "step_time_band_s": prediction.step_time_band_s,
            "peak_memory_gib": prediction.peak_memory_gib,
            "measured_step_time_s": sample.step_time_s,
            "measured_peak_memory_gib": sample.peak_memory_gib,
            "memory_kind": sample.memory_kind,
            "measured_oom": sample.oom,
        }
    else:
        record |= {"call": _work_name(sample), "time_us": prediction, "measured_time_us": sample.time_us}
    return record | {"time_error_percent": time_error_percent(sample, prediction)}


def _scores_record(scores: Scores) -> dict[str, Any]:
    return scores.headlines() | {
        "time": _errors_record(scores.time),
        "memory": _errors_record(scores.memory),
        "regrets_percent": scores.regret,
        "regrets_of_three_percent": scores.regret_of_three,
        "missed_ooms": scores.missed_ooms._asdict(),
        "false_ooms": scores.false_ooms._asdict(),
    }


def _errors_record(errors: dict[str, Error]) -> dict[str, Any]:
    return {group: error._asdict() for group, error in errors.items()}


def _work_name(sample: Sample) -> str:
    return layout_name(sample.job.parallelism) if sample.is_run else str(sample.work)


def _tenths(percent: float | None) -> str | None:
    return None if percent is None else f"{percent:.1f}"
