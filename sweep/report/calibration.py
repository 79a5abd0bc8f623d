"""What ``calibrate`` found: the files, the error before and after, and the constants that moved."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from sweep.files import write_files
from sweep.report.base import Report
from sweep.report.terminal import print_table


class Change(NamedTuple):
    """The mean absolute error on one kind of measurement."""

    measured: str
    rows: int
    before_percent: float
    after_percent: float


class Move(NamedTuple):
    file: str
    key: str
    before: Any
    after: Any


@dataclass
class CalibrationReport(Report):
    folder: Path
    texts: Mapping[str, str]
    """The presets, by their path in the folder."""
    changes: Sequence[Change]
    moves: Sequence[Move]
    overrides: Sequence[str] = ()
    tables: Sequence[Path] = ()
    """Timings that were made for this fit."""
    held_out: Sequence[Mapping[str, object]] = ()

    def metrics(self) -> dict[str, float]:
        return {
            "error_before_percent": fmean(change.before_percent for change in self.changes),
            "error_after_percent": fmean(change.after_percent for change in self.changes),
        }

    def __post_init__(self) -> None:
        self.record = {
            **self.metrics(),
            "overrides": list(self.overrides),
            "errors": [change._asdict() for change in self.changes],
            "moved": [move._asdict() for move in self.moves],
        } | ({"held_out": list(self.held_out)} if self.held_out else {})

    def write(self, folder: Path, draws: bool) -> list[Path]:
        return [*write_files(self.texts, folder), *self.tables]

    def print(self) -> None:
        errors = [
            {"measured": measured, "rows": rows, "before": f"{before:.1f}%", "after": f"{after:.1f}%"}
            for measured, rows, before, after in self.changes
        ]
        print_table("Mean error on the rows that were fitted", errors)
        if self.held_out:
            print_table("Runs, in sample and held out", self.held_out)
        if self.moves:
            print_table("What moved", [move._asdict() for move in self.moves])
        if self.overrides:
            print(f"Use it with: {shlex.join(self.overrides)}")
        else:
            print("To ship these constants, copy the YAML files over those in conf/.")
