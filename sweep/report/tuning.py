"""The real runs of ``tune`` as JSON, files, a plot and a table, and the presets that they give."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import simlib
from simlib.formats.launch.launcher import SCRIPT
from simlib.formats.measured.training_log import Measured
from sweep.accuracy.cluster import Cluster, calibrate
from sweep.accuracy.measurements import Sample
from sweep.accuracy.preset_text import own_preset
from sweep.config.keys.tune_keys import PRESET_NAME, Keys
from sweep.config.request import Request
from sweep.files import write_csv, write_files
from sweep.real_runs.chooser import Chooser
from sweep.real_runs.launcher import LOG_FILE
from sweep.real_runs.ledger import RealRun
from sweep.report.artifacts import write_entry
from sweep.report.base import Record, Report
from sweep.report.launch import write_launch
from sweep.report.names import job_title
from sweep.report.records import Entry, chosen_entry, prefixed
from sweep.report.terminal import print_table, say

NAMED_SLOWDOWN = 1.5
"""A cause that is believed to be off by more than this factor is named."""


@dataclass(frozen=True)
class RunEntry:
    """A real run, beside what the presets predicted of it."""

    number: int
    entry: Entry
    folder: Path
    measured: Measured
    failure: str | None

    @property
    def outcome(self) -> Literal["ok", "oom", "failed"]:
        return "oom" if self.measured.out_of_memory else "ok" if self.measured.step_time_s else "failed"

    def record(self) -> Record:
        own = {"outcome": self.outcome, "failure": self.failure, "log": str(self.folder / LOG_FILE)}
        return self.entry.record() | own

    def verdict(self) -> str:
        result = self.entry.result
        if self.measured.out_of_memory:
            return f"Out of memory, where {result.peak_memory_gib:.1f} GiB was predicted."
        return f"{self.measured.step_time_s:.4g} s a step, where {result.step_time_s:.4g} s was predicted."


def run_entry(request: Request[Keys], real: RealRun) -> RunEntry:
    entry = chosen_entry(request, simlib.simulate(request.job.with_layout(real.layout)))
    measured, failure = real.ending or (Measured(), None)
    return RunEntry(
        real.number, replace(entry, measured=real.ending and measured), real.folder, measured, failure
    )


class TuningReport(Report):
    def __init__(
        self, request: Request[Keys], runs: Sequence[RunEntry], chooser: Chooser, why_ended: str, study: str
    ) -> None:
        """At least one of the runs has a step time."""
        self._request, self._runs, self._chooser, self._why_ended = request, runs, chooser, why_ended
        self._measured = {run.entry.result.parallelism: run.measured for run in runs}
        self._timed = [run for run in runs if run.outcome == "ok"]
        self._best = min(self._timed, key=lambda run: run.measured.step_time_s or 0)
        self._has_script = False
        self.record = {
            "best": self._best.record(),
            "runs": [run.record() for run in runs],
            "ended_because": why_ended,
            "slowdowns": chooser.slowdowns(self._measured),
            "study": study,
        }

    def metrics(self) -> dict[str, float | None]:
        return prefixed("best", self._best.entry.measured_figures()) | {"runs": len(self._runs)}

    def write(self, folder: Path, draws: bool) -> list[Path]:
        write_entry(self._best.entry, folder / "best")
        paths = write_launch(self._request, self._best.entry.result, folder)
        self._has_script = bool(paths)
        paths += write_files(self._presets(), folder)
        self.record["overrides"] = [
            f"--config-dir={folder}",
            f"hardware={PRESET_NAME}",
            f"framework={PRESET_NAME}",
        ]
        write_csv(
            folder / "runs.csv", [self._row(run) | {"log": run.folder / LOG_FILE} for run in self._runs]
        )
        if draws:
            self._draw(folder / "runs.png")
        return [*paths, folder / "runs.csv", *[folder / "runs.png"] * draws]

    def print(self) -> None:
        best = self._best
        say(f"The fastest run: {best.entry.name()}", style="bold")
        say(best.verdict() + f" {SCRIPT} starts it." * self._has_script + "\n", wrap=True)
        headings = (
            "run",
            "layout",
            "outcome",
            "step s,\npredicted",
            "measured",
            "GiB,\npredicted",
            "measured ",
        )
        rows = [dict(zip(headings, self._row(run).values(), strict=True)) for run in self._runs]
        print_table(job_title(self._request.job), rows)
        say(f"Tuning ended because {self._why_ended}.")
        odd = [
            f"{cause} {max(slowdown, 1 / slowdown):.1f} times {'slower' if slowdown > 1 else 'faster'}"
            for cause, slowdown in self.record["slowdowns"].items()
            if max(slowdown, 1 / slowdown) > NAMED_SLOWDOWN
        ]
        if odd:
            say(f"Beside the presets, the runs suggest: {'; '.join(odd)}.", wrap=True)
        say(f"To plan other jobs on this cluster, add: {shlex.join(self.record['overrides'])}")

    @staticmethod
    def _row(run: RunEntry) -> dict[str, object]:
        result = run.entry.result
        return {
            "run": run.number,
            "layout": run.entry.name(),
            "outcome": run.outcome,
            "step_time_s": result.step_time_s,
            "measured_step_time_s": run.measured.step_time_s,
            "peak_memory_gib": result.peak_memory_gib,
            "measured_peak_memory_gib": run.measured.peak_memory_gib,
        }

    @cached_property
    def _cluster(self) -> Cluster:
        """The cluster as it is believed to be, with the rest of the runs' errors fitted as by calibrate."""
        job = self._chooser.believed(self._measured)
        samples = [
            Sample(
                line=run.number,
                work=job.with_layout(run.entry.result.parallelism),
                hardware=job.hardware,
                framework=job.framework,
                step_time_s=run.measured.step_time_s,
                peak_memory_gib=run.measured.peak_memory_gib,
                memory_kind=run.measured.memory_kind,
            )
            for run in self._timed
        ]
        return calibrate(Cluster(job.hardware, job.framework, samples))

    def _presets(self) -> dict[str, str]:
        job, cluster = self._request.job, self._cluster
        origin = f"{len(self._runs)} real runs of {job_title(job)}"
        hardware = replace(cluster.hardware, name=PRESET_NAME, default_framework=PRESET_NAME)
        framework = replace(cluster.framework, name=PRESET_NAME)
        return {
            f"hardware/{PRESET_NAME}.yaml": own_preset(hardware, job.hardware, origin),
            f"framework/{PRESET_NAME}.yaml": own_preset(framework, job.framework, origin),
        }

    def _draw(self, path: Path) -> None:
        from sweep.report.plots import figure, grouped_bars  # matplotlib takes half a second to import

        runs, tuned = self._runs, self._cluster
        jobs = (self._request.job.with_layout(run.entry.result.parallelism) for run in runs)
        refitted = (replace(job, hardware=tuned.hardware, framework=tuned.framework) for job in jobs)
        bars_s = {
            "measured": [run.measured.step_time_s or 0 for run in runs],
            "predicted before": [run.entry.result.step_time_s or 0 for run in runs],
            "predicted after": [simlib.simulate(job).step_time_s or 0 for job in refitted],
        }
        title = f"Real runs of {job_title(self._request.job)}"
        with figure(path, title, height_in=1.6 + 0.6 * len(runs)) as drawn:
            ends = {"ok": "", "oom": "\n(out of memory)", "failed": "\n(failed)"}
            labels = [
                f"{run.number}: {run.entry.name()}"
                + ("\n(the fastest)" if run is self._best else ends[run.outcome])
                for run in runs
            ]
            grouped_bars(drawn.add_subplot(xlabel="Step time (s)"), labels, bars_s)
