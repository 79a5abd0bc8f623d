"""A finished search as JSON, files and tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import simlib
from simlib.spec.result import FORMAT_VERSION, Result
from sweep.config.keys import RESULT_FILE
from sweep.config.keys.search_keys import Keys
from sweep.config.request import Request
from sweep.files import write_json
from sweep.report.answer import Answer, answer_of
from sweep.report.artifacts import RECOMMENDED, next_command, write_entry, write_ranking
from sweep.report.base import Record
from sweep.report.launch import write_launch
from sweep.report.layouts import print_ranking
from sweep.report.measured import speedup_range
from sweep.report.names import job_title
from sweep.report.page import write_report
from sweep.report.pareto import draw_front, print_front
from sweep.report.records import Entry, chosen_entry, is_too_close, knobs_of, ranked
from sweep.report.routing import note_experts
from sweep.report.summary import print_recommendation
from sweep.report.terminal import note
from sweep.study.batches import batch_hint
from sweep.study.driver import TOP
from sweep.study.outcome import SearchResult


class Searched(NamedTuple):
    """The search of one job. A list of batches makes several."""

    request: Request[Keys]
    found: SearchResult
    varied: dict[str, str]

    def entry(self, result: Result) -> Entry:
        return replace(chosen_entry(self.request, result), varied=self.varied)


@dataclass
class SearchReport:
    searches: Sequence[Searched]
    """The first has the recommended batch, and the trials."""
    binary_step_time_s: float | None = None
    """What ``backend.binary`` gives the best layout, once it has run."""

    @cached_property
    def top(self) -> list[Entry]:
        return ranked(each.entry(result) for each in self.searches for result in each.found.top)[:TOP]

    def entries(self, most: int = TOP) -> list[Entry]:
        """Return the best layouts, and those that must stand beside them."""
        shown = self.top[:most]
        for each in self.searches:
            for result in filter(None, (each.found.recommended, each.found.contiguous, each.found.best_rc)):
                if all(entry.result != result for entry in shown):
                    shown.append(each.entry(result))
        return shown

    @cached_property
    def answer(self) -> Answer:
        request, baseline = self.searches[0].request, None
        if request.baseline:
            result = simlib.simulate(request.job.with_layout(request.baseline))
            baseline = replace(self.searches[0].entry(result), measured=request.measured)
        return answer_of(job_title(request.job), self.entries(), baseline)

    def record(self) -> Record:
        """Return the JSON object."""
        searched, answer, best = self.searches[0], self.answer, self.top[0]
        found, baseline = searched.found, answer.baseline
        speedups = baseline and speedup_range(baseline, (answer.recommended or best).result)

        def record(result: Result | None) -> Record | None:
            return searched.entry(result).record() if result else None

        return {
            "format_version": FORMAT_VERSION,
            "recommended": answer.recommended and answer.recommended.record(),
            "why_not_fastest": answer.why_not_fastest,
            "best": best.record(),
            "top": [entry.record() for entry in self.top],
            "contiguous": record(found.contiguous),
            "pareto": [*map(record, found.pareto)],
            "best_rc": record(found.best_rc),
            "baseline": baseline and baseline.record(),
            "speedup": speedups and speedups[0],
            "speedup_range": speedups and list(speedups),
            "too_close": [
                rank for rank, each in enumerate(self.top) if is_too_close(each.result, best.result)
            ],
            "binary_step_time_s": self.binary_step_time_s,
            "screened": sum(each.found.screened for each in self.searches),
            "proved": all(each.found.proved for each in self.searches),
            "trials": len(found.history),
            "history": [
                {"parallelism": knobs_of(trial), "step_time_s": trial.step_time_s} for trial in found.history
            ],
        }

    def write(self, folder: Path) -> None:
        """Write all but the trials, the plots and the page."""
        (request, found, _), recommended = self.searches[0], self.answer.recommended
        write_entry(self.top[0], folder / "best")
        if found.contiguous:
            write_entry(self.searches[0].entry(found.contiguous), folder / "contiguous")
        if recommended:
            write_entry(recommended, folder / RECOMMENDED)
        self._launch_files = write_launch(request, recommended.result, folder) if recommended else []
        write_ranking(self.answer, folder)
        write_json(folder / RESULT_FILE, self.record())

    def draw(self, folder: Path) -> None:
        """Draw the plots and the page, after ``write``."""
        searched, front = self.searches[0], folder / "pareto.png" if self._has_front else None
        if searched.request.keys.plots:
            from sweep.report.study_plots import draw_study  # Optuna's plots take seconds

            draw_study(searched.found.history, folder, self.answer.title)
        if front:
            draw_front(searched.found.pareto, searched.found.history, front)
        trials = [*map(searched.entry, searched.found.history)]
        write_report(self.answer, folder, self._launch_files, trials, overview=front)

    def print(self, folder: Path) -> None:
        (request, found, _), record = self.searches[0], self.record()
        print_recommendation(self.answer, next_command(folder, self._launch_files))
        print_ranking(self.answer)
        if self._has_front:
            print_front(found.pareto)
        is_only_a_sample = request.job.routing.is_made_up and found.best.parallelism.placement != "contiguous"
        shown = found.best if is_only_a_sample else found.recommended or found.best
        note_experts(request.job, shown, found.contiguous)
        proof = "none is faster than the first" if record["proved"] else "a faster layout may exist"
        if request.job.backend.name != "analytical":
            proof += f", since the floor is no proof under backend={request.job.backend.name}"
        note(f"Trials: {len(found.history)}. Layouts covered: {record['screened']:,}; {proof}.", wrap=True)
        if not request.batches and (hint := batch_hint(request.job)):
            note(hint, wrap=True)

    @property
    def _has_front(self) -> bool:
        return self.searches[0].request.keys.search.sampler == "nsga2"
