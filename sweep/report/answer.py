"""The answer of a search or a grid. The terminal, the page, the launch script and MLflow only show it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sweep.report.records import Entry, ranked
from sweep.study.recommendation import recommend


@dataclass(frozen=True)
class Answer:
    title: str
    entries: list[Entry]
    """In ranked order."""
    recommended: Entry | None
    why_not_fastest: str | None
    jobs: list[Entry]
    """For each job, in the order given, its recommended layout, or else its first in the ranking."""
    baseline: Entry | None = None
    """The layout that the user runs today."""


def answer_of(title: str, entries: Iterable[Entry], baseline: Entry | None = None) -> Answer:
    """Recommend a layout for each job, and of those the one that ends soonest. An entry counts once."""
    unique = {entry.identity(): entry for entry in entries}
    by_job = defaultdict(list)
    for entry in unique.values():
        by_job[tuple(entry.scenario().values())].append(entry)
    jobs, usable, reasons = [], [], {}
    for scenario, own in by_job.items():
        assert own[0].job is not None
        result, reasons[scenario] = recommend(own[0].job, [entry.result for entry in own])
        chosen = [entry for entry in own if entry.result is result]
        usable += chosen
        jobs.append(ranked(chosen or own)[0])
    order = ranked(unique.values())
    reason = reasons[tuple(order[0].scenario().values())]
    return Answer(title, order, next(iter(ranked(usable)), None), reason, jobs, baseline)
