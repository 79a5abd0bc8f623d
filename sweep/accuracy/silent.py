"""What a measured run's row leaves unsaid."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import ceil, inf

import simlib
from simlib.spec.counts import divisors
from simlib.spec.job import Job
from simlib.spec.switches import SWITCHES, chosen_switches

GUESSES = {"micro_batch": (1, 2, 4), "zero": (0, 1), "recompute": ("none", "selective", "full")}


def completed(job: Job, silent: set[str]) -> Job:
    """Fill the silent knobs as the people who tuned the run would have: the fastest that fits and launches.

    ``selective`` does not say which modules are redone. For experts, it may also mean the whole of them.
    """
    candidates = [each for switched in _switched(job, silent) for each in _candidates(switched, silent)]
    if len(candidates) == 1:
        return job

    def rank(candidate: Job) -> tuple[bool, bool, float]:
        result = simlib.simulate(candidate)
        fits = result.status == "ok"
        return (
            not fits,
            bool(result.unlaunchable),
            (result.step_time_s if fits else result.peak_memory_gib) or inf,
        )

    return min(candidates, key=rank)


def _switched(job: Job, silent: set[str]) -> Iterator[Job]:
    """A row that states its whole layout is taken to state its switches too. Another may have had any on."""
    yield job
    if silent - set(SWITCHES):
        names = [
            name
            for name in chosen_switches(replace(job, free_switches=frozenset(SWITCHES)))
            if name in silent
        ]
        for count in range(1, len(names) + 1):
            yield replace(job, framework=replace(job.framework, **dict.fromkeys(names[:count], True)))  # type: ignore[arg-type]


def _candidates(job: Job, silent: set[str]) -> Iterator[Job]:
    layout, framework = job.parallelism, job.framework
    may_interleave = "vpp" in silent and layout.pp > 1 and layout.stages == "even"
    chunk_counts = divisors(ceil(job.model.layers / layout.pp)) if may_interleave else [layout.vpp]
    rule = "balanced" if job.model.layers % layout.pp else "even"
    guesses = {knob: values for knob, values in GUESSES.items() if knob in silent}
    for vpp, *values in product(chunk_counts, *guesses.values()):
        guess = layout.but(**dict(zip(guesses, values, strict=True)))
        guess = guess.but(vpp=vpp, schedule="interleaved", stages=rule) if vpp != layout.vpp else guess
        yield job.with_layout(guess)
        if guess.recompute == "selective" and job.model.experts and "experts" not in framework.selective:
            yield replace(
                job,
                parallelism=guess,
                framework=replace(framework, selective=(*framework.selective, "experts")),
            )
