"""One search, from the space of layouts to a proved answer."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from heapq import merge
from itertools import islice
from math import inf

from simlib import InputError, Job, Parallelism, Result
from simlib.spec.confidence import little_measured_knobs, well_measured
from simlib.spec.rules import check_job
from sweep.config.keys.search_keys import SearchSettings
from sweep.study.batches import batch_obstacle
from sweep.study.outcome import SearchResult
from sweep.study.recommendation import obstacle, recommend, uncertainty
from sweep.study.shortfall import nothing_fits
from sweep.study.space import NoLayoutError, Shape, Space, shape_of
from sweep.study.tuner import Tuner

TOP = 10
DEFAULTS = SearchSettings()
_UNPLACED = {"placement": "contiguous", "redundant_experts": 0}


def search(
    job: Job,
    settings: SearchSettings = DEFAULTS,
    on_trial: Callable[[int, Result], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> SearchResult:
    """Find the fastest layout of a job that fits in memory and that its framework can launch.

    Knobs in ``job.pinned`` are held. ``on_trial`` gets each new trial's number and result as it ends, and
    ``on_progress`` a phase with its steps done and to do. Raises ``NothingFitsError`` if no layout fits.
    """
    check_job(job)
    settings.check()
    progress, keep = on_progress or (lambda *_: None), on_trial or (lambda *_: None)
    progress("listing shapes", 0, 1)
    space = space_of(job)
    tuner = Tuner(space, settings.headroom_gib)
    if settings.sampler == "exhaustive":
        progress("proving", 0, 1)
        top = history = _with_untried([], tuner, space.shapes)
        untried, is_capped = [], False
        for number, result in enumerate(history):
            keep(number, result)
    else:
        from sweep.study.trials import Trials  # Optuna is slow to import

        trials = Trials(tuner, settings, keep)
        trials.run(lambda done: progress("trials", done, settings.trials))
        history, is_capped = trials.history(), settings.sampler == "nsga2" or trials.predate_a_knob()
        # A shape tuned under a memory cap or with fewer knobs may be faster still, so it is tuned again.
        top, untried = sorted(history, key=_time_s)[:TOP], trials.untried()
        if settings.prove:
            progress("proving", 0, 1)
            top = _with_untried(top, tuner, space.shapes if is_capped else untried)
            untried, is_capped = [], False
            if top and _time_s(top[0]) < min(map(_time_s, history), default=inf):
                trials.add_winner(top[0])
                history.append(top[0])
    if not top:
        raise nothing_fits(space, tuner.limit_gib)
    best_rc = _close_rc(tuner, settings, top)
    contiguous = _best_with(tuner, settings, top, **_UNPLACED) if job.model.experts else None
    candidates = [*top, *filter(None, [best_rc, contiguous])]
    recommendation = recommend(job, [*candidates, *_best_well_measured(tuner, candidates)])
    return SearchResult(
        best=top[0],
        top=tuple(top),
        history=tuple(history),
        screened=sum(map(space.count, space.shapes)) - sum(map(space.count, untried)),
        proved=not untried and not is_capped and tuner.is_exact,
        pareto=_pareto_front([*history, *top]),
        best_rc=best_rc,
        contiguous=contiguous,
        recommended=recommendation.result,
        why_not_fastest=recommendation.why_not_fastest,
    )


def space_of(job: Job) -> Space:
    """Return a job's layouts, or say why there are none."""
    space = Space(job)
    try:
        space.shapes  # noqa: B018 (it lists them)
    except NoLayoutError as error:
        raise NoLayoutError(batch_obstacle(job) or str(error)) from None
    return space


def _best_well_measured(tuner: Tuner, candidates: list[Result]) -> list[Result]:
    """Return the best layout with none but well-measured settings, if it could be recommended instead."""
    job = tuner.space.job
    first = min((each for each in candidates if not obstacle(job, each)), key=_time_s, default=None)
    if first is None or not (doubts := little_measured_knobs(job, first.parallelism)):
        return []
    usual = {k: v for k, v in well_measured(job).items() if k in job.model.knobs}
    if job.model.experts and job.routing.is_made_up:
        usual |= {knob: (value,) for knob, value in _UNPLACED.items()}
    choices = job.given
    for knob, values in usual.items():  # a setting that the user holds stays
        choices[knob] = tuple(v for v in values if v in choices.get(knob, values)) or choices[knob]
    if choices == job.given:
        return []
    below_s = _time_s(first) * (1 + uncertainty(first, doubts)) if tuner.is_exact else inf
    try:
        narrowed = tuner.within(Space(replace(job, choices=tuple(choices.items()))))
        return [*map(tuner.under_backend, islice(narrowed.best_of_each(narrowed.space.shapes, below_s), 1))]
    except InputError:  # no such layout is valid
        return []


def _with_untried(top: list[Result], tuner: Tuner, untried: list[Parallelism]) -> list[Result]:
    """Merge in the untried shapes' best layouts, as far as they make the list."""
    if tuner.is_exact:
        found = tuner.best_of_each(untried, _time_s(top[-1]) if len(top) == TOP else inf)
    else:  # the formulas' ten best are only candidates
        candidates = map(tuner.under_backend, islice(tuner.best_of_each(untried), TOP))
        found = iter(sorted(candidates, key=_time_s))
    best: dict[Shape, Result] = {}
    for result in merge(top, found, key=_time_s):
        best.setdefault(shape_of(result.parallelism), result)
        if len(best) == TOP:
            break
    return list(best.values())


def _pareto_front(results: Iterable[Result]) -> tuple[Result, ...]:
    """Return, fastest first, the layouts that need less memory than every faster one."""
    front: list[Result] = []
    for result in sorted(results, key=lambda result: (_time_s(result), result.peak_memory_gib)):
        if not front or (result.peak_memory_gib or inf) < (front[-1].peak_memory_gib or inf):
            front.append(result)
    return tuple(front)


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
    except InputError:
        return None
    return next(map(tuner.under_backend, tuner.best_of_each(shapes)), None)


def _time_s(result: Result) -> float:
    return result.step_time_s or inf
