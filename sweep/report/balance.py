"""A balanced pipeline as JSON, files, metrics and tables."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from simlib.balance.problem import RECOMPUTE_KINDS, RECOMPUTED, SAVED, Problem
from simlib.balance.solver import Balanced, even_split
from simlib.formats.stages import mindformers
from simlib.formats.stages.assignment import named
from simlib.pipeline.record import record_step
from simlib.spec.arrays import Ints
from simlib.spec.errors import InputError
from simlib.spec.step_record import StepRecord
from sweep.files import write_files
from sweep.report.base import Report
from sweep.report.terminal import print_table
from sweep.report.timeline import write_timeline

RIVALS = {"even_split": "even split", "given": "your assignment"}


class BalanceReport(Report):
    """The answer, beside the even split and the assignment that the user brought."""

    def __init__(
        self, problem: Problem, settings: dict[str, Any], answer: Balanced, given: Ints | None
    ) -> None:
        self.problem, self.settings, self.answer = problem, settings, answer
        self.record = {
            "lower_bound_ms": answer.lower_bound_ms,
            **self._score(answer.assignment),
            "even_split": self._score(even_split(problem)),
            "given": None if given is None else self._score(given),
            "settings": settings,
            "warnings": [problem.pipeline.warning] if problem.pipeline.warning else [],
        }

    def _step(self, assignment: Ints) -> StepRecord:
        problem, costs = self.problem, self.problem.costs_of(assignment)
        times_ms, static_mb = problem.times_ms(costs), problem.static_mb(costs)
        return record_step(
            problem.pipeline, times_ms, costs[RECOMPUTED].copy(), costs[SAVED].copy(), static_mb
        )

    def _score(self, assignment: Ints) -> dict[str, Any]:
        return {
            "end_time_ms": self.problem.end_time_ms(assignment),
            "fits": self.problem.fits(assignment),
            "bubbles": self._step(assignment).bubbles,
            "peak_memory_mb": self.problem.peak_memory_mb(assignment).tolist(),
            "assignment": named(self.problem, assignment),
        }

    def write(self, folder: Path, draws: bool) -> list[Path]:
        files = []
        if self.settings["schedule"] in mindformers.SCHEDULES:
            text = mindformers.config_text(self.problem, self.answer.assignment)
            files += write_files({"mindformers.yaml": text}, folder)
            self._check_matrices()
        if draws:
            files += write_timeline(
                self._step(self.answer.assignment), folder, time_unit="ms", memory_unit="MB"
            )
        return files

    def _check_matrices(self) -> None:
        """Say so if MindFormers' matrices cannot hold the answer as it is."""
        problem, assignment = self.problem, self.answer.assignment
        try:
            held = mindformers.assignment_of(mindformers.config_of(problem, assignment), problem, "it")
        except InputError as error:
            cost = str(error)
        else:
            if np.array_equal(held, assignment):
                return
            cost = (
                f"it takes {problem.end_time_ms(held):.1f} ms and {problem.peak_memory_mb(held).max():.0f} MB"
            )
        warnings.warn(
            "MindFormers recomputes the first layers of a virtual stage, "
            f"so mindformers.yaml recomputes more: {cost}",
            stacklevel=1,
        )

    def metrics(self) -> dict[str, float]:
        record = self.record
        figures = {name: record[name] for name in ("end_time_ms", "lower_bound_ms")}
        figures["peak_memory_mb"] = max(record["peak_memory_mb"])
        figures |= {f"bubbles.{cause}": share for cause, share in record["bubbles"].items()}
        return figures | {
            f"{name}.end_time_ms": record[name]["end_time_ms"] for name in RIVALS if record[name]
        }

    def print(self) -> None:
        record, settings = self.record, self.settings
        scores = {"balanced": record} | {
            title: record[name] for name, title in RIVALS.items() if record[name]
        }
        rows = [
            self._time_row(title, score["end_time_ms"])
            | {"peak MB": f"{max(score['peak_memory_mb']):,.0f}", "fits": "yes" if score["fits"] else "no"}
            for title, score in scores.items()
        ]
        title = "{source}: {schedule}, stages {stages}, chunks {chunks}, micro-batches {microbatches}"
        bound = self._time_row("lower bound", record["lower_bound_ms"])
        print_table(title.format_map(settings), [*rows, bound])
        bubbles = {
            cause.replace("real", "in all"): f"{share:z.1%}" for cause, share in record["bubbles"].items()
        }
        print_table("Bubble, as a share of the useful work", [bubbles])
        stages = [
            {"stage": stage, "peak MB": f"{record['peak_memory_mb'][stage]:,.0f}"}
            | {
                f"chunk {chunk}": self._contents(virtual_stage)
                for chunk, virtual_stage in enumerate(virtual_stages)
            }
            for stage, virtual_stages in enumerate(self.problem.virtual_stages_by_chunk().T)
        ]
        print_table(
            f"Layers, and how they are recomputed, within {settings['memory_limit_mb']:,.0f} MB", stages
        )

    def _time_row(self, title: str, end_ms: float) -> dict[str, object]:
        change = end_ms / self.answer.end_time_ms - 1 if self.answer.end_time_ms else 0.0
        return {"": title, "end time ms": f"{end_ms:,.1f}", "against balanced": f"{change:+.1%}"}

    def _contents(self, virtual_stage: int) -> str:
        body, parts = self.problem.layers.body, []
        for group, counts in zip(body, self.answer.assignment[..., virtual_stage], strict=True):
            kinds = ", ".join(f"{n} {kind}" for kind, n in zip(RECOMPUTE_KINDS, counts, strict=True) if n)
            if kinds:
                parts.append(f"{group.name}: {kinds}" if len(body) > 1 else kinds)
        return "; ".join(parts) or "no layers"
