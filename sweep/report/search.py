"""A finished search as JSON, files, a page and tables."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import simlib
from simlib.formats.launch.launcher import SCRIPT
from simlib.formats.launch.targets import targets
from simlib.spec.errors import InputError
from simlib.spec.result import FORMAT_VERSION, Result
from sweep.config.keys import RESULT_FILE
from sweep.config.keys.search_keys import Keys
from sweep.config.request import Request
from sweep.files import write_json
from sweep.report.artifacts import write_entry, write_ranking
from sweep.report.base import Record
from sweep.report.launch import export_result, write_export
from sweep.report.layouts import print_command, print_ranking
from sweep.report.measured import against_baseline, speedup_range
from sweep.report.page import write_report
from sweep.report.pareto import draw_front, print_front
from sweep.report.records import Entry, chosen_entry, is_too_close, job_title, knobs_of, layout_name
from sweep.report.routing import load_source, note_experts
from sweep.report.sizing import print_run
from sweep.report.techniques import switch_note
from sweep.report.terminal import note
from sweep.study.outcome import SearchResult


@dataclass
class SearchReport:
    request: Request[Keys]
    found: SearchResult
    _launch: str | None = None

    def entries(self, most: int | None = None) -> list[Entry]:
        """Return the best layouts, and those that must stand beside the winner if they are not among them."""
        found, top = self.found, list(self.found.top[:most])
        beside = [result for result in (found.contiguous, found.best_rc) if result and result not in top]
        return [*map(self._entry, top + beside)]

    @cached_property
    def record(self) -> Record:
        """The JSON object. The command fills in ``binary_step_time_s`` after ``backend.binary`` has run."""

        def record(result: Result | None) -> Record | None:
            if result is None:
                return None
            overrides = self.request.overrides(result.parallelism)
            return Entry(result, overrides, job_yaml="", budget=self.request.budget).record()  # YAML is slow

        found, baseline = self.found, self._baseline
        speedups = baseline and speedup_range(baseline, found.best)
        return {
            "format_version": FORMAT_VERSION,
            "best": record(found.best),
            "top": [*map(record, found.top)],
            "contiguous": record(found.contiguous),
            "pareto": [*map(record, found.pareto)],
            "best_rc": record(found.best_rc),
            "baseline": baseline and baseline.record(),
            "speedup": speedups and speedups[0],
            "speedup_range": speedups and list(speedups),
            "too_close": [rank for rank, result in enumerate(found.top) if is_too_close(result, found.best)],
            "binary_step_time_s": None,
            "screened": found.screened,
            "proved": found.proved,
            "trials": len(found.history),
            "history": [
                {"parallelism": knobs_of(trial), "step_time_s": trial.step_time_s} for trial in found.history
            ],
        }

    def write(self, folder: Path) -> None:
        """Write all but the trials."""
        found, draws = self.found, self.request.keys.draws
        write_entry(self._entry(found.best), folder / "best", draws)
        if found.contiguous:
            write_entry(self._entry(found.contiguous), folder / "contiguous")
        write_json(folder / RESULT_FILE, self.record)
        write_ranking(self.entries(), folder, found.history, draws)
        self._launch = self._write_launch(folder)
        if draws:
            self._write_page(folder)

    def print(self) -> None:
        found, job, best = self.found, self.request.job, self._entry(self.found.best)
        print_ranking(self.entries(), job_title(job))
        if self._has_front:
            print_front(found.pareto)
        print_run(best)
        note_experts(self.request, found.best, found.contiguous)
        proof = "none is faster than the first" if found.proved else "a faster layout may exist"
        if job.backend.name != "analytical":
            proof += f", since the floor is no proof under backend={job.backend.name}"
        note(f"Trials: {len(found.history)}. Layouts covered: {found.screened:,}; {proof}. To repeat it:")
        print_command(best)
        if install := switch_note(self._entry(self._to_launch or found.best)):
            note(install)
        if found.best_rc:
            note("That CR layout wins by less than its error band. We recommend the best RC layout:")
            print_command(self._entry(found.best_rc))
        if binary_s := self.record["binary_step_time_s"]:
            note(f"backend.binary gives the best layout {binary_s:.4g} s a step.")
        if self._baseline:
            note(against_baseline(self._baseline, self._to_launch or found.best))
        if self._launch and (result := self._to_launch):
            note(f"{SCRIPT} starts {layout_name(result.parallelism)}, at {result.step_time_s:.4g} s a step.")

    def _entry(self, result: Result) -> Entry:
        return chosen_entry(self.request, result)

    @property
    def _has_front(self) -> bool:
        return self.request.keys.search.sampler == "nsga2"

    @cached_property
    def _baseline(self) -> Entry | None:
        if (layout := self.request.baseline) is None:
            return None
        entry = self._entry(simlib.simulate(self.request.job.with_layout(layout)))
        return replace(entry, measured=self.request.measured)

    @property
    def _to_launch(self) -> Result | None:
        """The layout to recommend. A placement is of use only if it comes from recorded loads."""
        result = self.found.best_rc or self.found.best
        is_made_up = result.parallelism.placement != "contiguous" and self.request.job.routing.loads is None
        return self.found.contiguous if is_made_up else result

    def _write_launch(self, folder: Path) -> str | None:
        """Write the launch files and return their text, if the job's framework is a target."""
        name, result = self.request.job.framework.name, self._to_launch
        if name not in targets():
            return None
        try:
            if result is None:
                raise InputError("no contiguous layout fits, and a placement needs routing.loads=FILE")
            exported = export_result(self.request, result, name)
        except InputError as error:
            warnings.warn(f"no launch file: {error}", stacklevel=1)
            return None
        write_export(exported, result, folder)
        return exported.text

    def _write_page(self, folder: Path) -> None:
        found, baseline = self.found, self._baseline
        front = folder / "pareto.png" if self._has_front else None
        if front:
            draw_front(found.pareto, found.history, front)
        write_report(
            [*self.entries(), *map(self._entry, found.history)],
            folder,
            job_title(self.request.job),
            launch=self._launch,
            recommended=self._entry(self._to_launch or found.best),
            baseline=baseline if baseline and baseline.result.step_time_s else None,
            overview=front,
            load_source=load_source(self.request) if self.request.job.model.experts else None,
        )
