"""One search, from the space of layouts to a proved answer."""

from collections.abc import Callable
from dataclasses import replace
from heapq import merge
from itertools import islice
from math import inf

from simlib import InputError, Job, Parallelism, Result
from simlib.spec.rules import check_job
from sweep.study.settings import SearchResult, SearchSettings
from sweep.study.shortfall import nothing_fits
from sweep.study.space import Space
from sweep.study.tuner import Tuner

TOP = 10
DEFAULTS = SearchSettings()


def search(
    job: Job,
    settings: SearchSettings = DEFAULTS,
    on_trial: Callable[[int, Result], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> SearchResult:
    """Find the fastest layout of a job that fits in memory and that its framework can launch.

    Knobs in ``job.pinned`` are held. ``on_trial`` gets each trial's number and result as it ends, and
    ``on_progress`` a phase with its steps done and to do. Raises ``NothingFitsError`` if no layout fits.
    """
    check_job(job)
    progress = on_progress or (lambda phase, done, total: None)
    history: list[Result] = []

    def record(result: Result) -> None:
        if on_trial:
            on_trial(len(history), result)
        history.append(result)

    progress("listing shapes", 0, 1)
    space = Space(job)
    tuner, untried = Tuner(space, settings.headroom_gib), space.shapes
    exhaustive = settings.sampler == "exhaustive"
    if not exhaustive:
        from sweep.study.proposer import Proposer  # Optuna is slow to import

        proposer = Proposer(space.shapes, settings)
        while len(history) < settings.trials and (result := proposer.run_trial(tuner.tune)):
            record(result)
            progress("trials", len(history), settings.trials)
        untried = proposer.untried()
    top = sorted(history, key=_time_s)[:TOP]
    if exhaustive or settings.prove:
        progress("proving", 0, 1)
        top = _with_untried(top, tuner, untried)
        for result in top if exhaustive else [best for best in top[:1] if best not in history]:
            record(result)
        untried = []
    if not history:
        raise nothing_fits(space, tuner.limit_gib)
    screened = sum(map(space.count, space.shapes)) - sum(map(space.count, untried))
    return SearchResult(
        best=top[0],
        top=tuple(top),
        history=tuple(history),
        screened=screened,
        proved=not untried and tuner.is_exact,
        best_rc=_close_rc(tuner, settings, top),
        contiguous=_best_with(tuner, settings, top, placement="contiguous", redundant_experts=0)
        if job.model.experts
        else None,
    )


def _close_rc(tuner: Tuner, settings: SearchSettings, top: list[Result]) -> Result | None:
    best = top[0]
    rc = _best_with(tuner, settings, top, split="RC") if best.parallelism.split == "CR" else None
    return rc if rc and _time_s(rc) <= _time_s(best) * (1 + (best.step_time_error or 0)) else None


def _best_with(tuner: Tuner, settings: SearchSettings, top: list[Result], **knobs: object) -> Result | None:
    """Return the best layout that has these knobs, whatever the user pinned them to; None if none fits."""
    if settings.prove:
        for result in top:
            if all(getattr(result.parallelism, knob) == value for knob, value in knobs.items()):
                return result
    job = tuner.space.job
    choices = dict(job.choices) | {knob: (value,) for knob, value in knobs.items()}
    try:
        shapes = Space(replace(job, choices=tuple(choices.items()))).shapes
        return next(tuner.best_of_each(shapes), None)
    except InputError:
        return None


def _with_untried(top: list[Result], tuner: Tuner, untried: list[Parallelism]) -> list[Result]:
    """Merge in the untried shapes' best layouts, as far as they make the list."""
    if not tuner.is_exact:  # the formulas' ten best are only candidates
        return sorted([*top, *islice(tuner.best_of_each(untried), TOP)], key=_time_s)[:TOP]
    fastest_first = tuner.best_of_each(untried, _time_s(top[-1]) if len(top) == TOP else inf)
    return list(islice(merge(top, fastest_first, key=_time_s), TOP))


def _time_s(result: Result) -> float:
    return result.step_time_s or inf
