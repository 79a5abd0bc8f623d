"""The one rule for which layout of a job to recommend."""

from collections.abc import Sequence
from typing import NamedTuple

from simlib.spec.confidence import little_measured_knobs, well_measured
from simlib.spec.job import Job
from simlib.spec.result import Result


class Recommendation(NamedTuple):
    result: Result | None
    """None if no layout fits, launches and does without made-up loads."""
    why_not_fastest: str | None = None
    """A sentence, if a faster layout was passed over."""


def recommend(job: Job, results: Sequence[Result]) -> Recommendation:
    """Choose among layouts of one job.

    The choice fits, can be launched, and places no experts for made-up loads. Of those it is the fastest,
    unless that leads a better-measured layout by less than its own uncertainty.
    """
    fitting = sorted(
        (each for each in results if each.status == "ok"), key=lambda each: each.step_time_s or 0
    )
    usable = [result for result in fitting if not obstacle(job, result)]
    reasons = []
    if fitting and (fault := obstacle(job, fitting[0])):
        reasons.append(f"The fastest layout {fault}.")
    if not usable:
        return Recommendation(None, " ".join(reasons) or None)
    first, doubts = usable[0], little_measured_knobs(job, usable[0].parallelism)
    safer = (
        result
        for result in usable
        if (own := little_measured_knobs(job, result.parallelism)) < doubts
        and _lead(first, result) <= uncertainty(first, doubts - own)
    )
    chosen = min(safer, key=lambda result: len(little_measured_knobs(job, result.parallelism)), default=first)
    if chosen is not first:
        avoided = doubts - little_measured_knobs(job, chosen.parallelism)
        settings = " and ".join(
            f"{k}={getattr(first.parallelism, k)}" for k in well_measured(job) if k in avoided
        )
        reasons.append(
            f"{'The next' if reasons else 'The fastest layout'} has {settings}, which few or no measured "
            f"runs cover, and its lead of {_lead(first, chosen):.1%} is within its uncertainty of "
            f"{uncertainty(first, avoided):.0%}."
        )
    return Recommendation(chosen, " ".join(reasons) or None)


def obstacle(job: Job, result: Result) -> str | None:
    """Say why a layout that fits is still of no use, as the end of a sentence."""
    if result.unlaunchable:
        return f"cannot be launched: {result.unlaunchable}"
    if result.parallelism.placement != "contiguous" and job.routing.is_made_up:
        return "places its experts for made-up loads, and a real placement needs your own routing.loads"
    return None


def uncertainty(result: Result, knobs: frozenset[str]) -> float:
    """Return the share by which a layout must lead one that does without these little-measured knobs.

    Offload has some measured runs, so its margin is that of any ranking. The rest have the whole error band.
    """
    return (result.too_close_within if knobs == {"offload"} else result.step_time_error) or 0.0


def _lead(faster: Result, slower: Result) -> float:
    return (slower.step_time_s or 0) / (faster.step_time_s or 1) - 1
