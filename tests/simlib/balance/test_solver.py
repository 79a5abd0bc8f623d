import re
from itertools import combinations_with_replacement, product
from math import ceil

import numpy as np
import pytest

from benchmarks.balance import load_cases, problem_of
from simlib.balance.problem import RECOMPUTE_KINDS, Group, Layers, Option, Problem
from simlib.balance.relaxation import Relaxation
from simlib.balance.solver import balance, even_split
from simlib.formats.stages.assignment import from_named
from simlib.pipeline.timeline import pipeline_named
from simlib.spec.errors import InputError, NothingFitsError

CASES = {name: case for name, case in load_cases().items() if case["best_known_end_time"]}
SHAPES = [
    ("gpipe", 3, 1, 4, False),
    ("1f1b", 1, 1, 2, False),
    ("1f1b", 3, 1, 2, False),
    ("1f1b", 3, 1, 6, True),
    ("interleaved", 2, 2, 4, True),
    ("interleaved_low_memory", 2, 2, 4, False),
    ("zb_h1", 3, 1, 6, False),
    ("zb_v", 2, 2, 4, False),
    ("dualpipe", 4, 1, 8, False),
    ("dualpipe_v", 2, 2, 4, False),
]


@pytest.mark.parametrize("name", CASES)
def test_recorded_assignments_score_as_sapp_ppb_simulated_them(name):
    problem = problem_of(CASES[name])
    for run in CASES[name]["reference"]:
        assignment = from_named(run["assignment"], problem, name)
        assert problem.end_time_ms(assignment) == pytest.approx(run["end_time"])
        assert problem.peak_memory_mb(assignment) == pytest.approx(run["peak_memory"])


@pytest.mark.parametrize("name", CASES)
def test_the_answer_fits_and_matches_the_best_known(name):
    problem = problem_of(CASES[name])
    answer = balance(problem)
    assert problem.fits(answer.assignment)
    assert answer.lower_bound_ms <= answer.end_time_ms <= CASES[name]["best_known_end_time"] + 1e-6


def test_a_seed_repeats_and_a_short_search_loses_to_neither_rival():
    problem = problem_of(CASES["bal10"])
    rival = from_named(CASES["bal10"]["local_search"]["long"]["assignment"], problem, "")
    first, second = (balance(problem, seed=3, effort=1e-4) for _ in range(2))
    assert np.array_equal(first.assignment, second.assignment)
    assert first.end_time_ms <= problem.end_time_ms(even_split(problem))
    assert balance(problem, effort=1e-4, rival=rival).end_time_ms <= problem.end_time_ms(rival)


def tiny_layers(rng):
    def group(name, count, kinds):
        forward = rng.uniform(1, 9)
        options = {kind: Option(forward * rng.uniform(2, 3), rng.uniform(10, 200)) for kind in kinds}
        return Group(name, count, forward, rng.uniform(0, 200), options)

    body = group("a", 2, ("none", "comm", "full")), group("b", int(rng.integers(1, 4)), ("none", "full"))
    return Layers(group("head", 1, ["none"]), body, group("tail", 1, ["none"]))


def every_assignment(problem):
    layers = len(problem.group_of)
    kinds = [np.flatnonzero(problem.offered[group]) for group in problem.group_of]
    for cuts in combinations_with_replacement(range(layers + 1), problem.virtual_stages - 1):
        counts = np.diff([0, *cuts, layers])
        if counts[1:-1].all():
            yield from (problem.assign(counts, np.array(chosen)) for chosen in product(*kinds))


@pytest.mark.parametrize("seed", range(2 * len(SHAPES)))
def test_tiny_cases_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    layers, pipeline = tiny_layers(rng), pipeline_named(*SHAPES[seed % len(SHAPES)])

    def limited(limit_mb):
        return Problem(layers, pipeline, limit_mb, 50.0, p2p_time_ms=1.5)

    loose = limited(1e9)
    scores = [(loose.peak_memory_mb(each).max(), loose.end_time_ms(each)) for each in every_assignment(loose)]
    least_mb = min(scores)[0]
    for limit_mb in (least_mb, least_mb * rng.uniform(1, 1.6)):
        best_ms = min(end_ms for peak_mb, end_ms in scores if peak_mb <= limit_mb)
        relaxation = Relaxation(limited(limit_mb))
        assert max(relaxation.solve_linear()[0], relaxation.split_on_fullest_stage()) <= best_ms + 1e-6
        answer = balance(limited(limit_mb))
        assert limited(limit_mb).fits(answer.assignment)
        assert answer.end_time_ms == pytest.approx(best_ms)
        assert answer.lower_bound_ms == pytest.approx(best_ms)
        assert answer.lower_bound_ms <= answer.end_time_ms
    with pytest.raises(NothingFitsError, match=f"the least that would is {ceil(least_mb)} MB"):
        balance(limited(least_mb - 1))


def test_the_least_memory_named_is_enough_and_no_less_is():
    case = load_cases()["bal11"]
    with pytest.raises(NothingFitsError) as refusal:
        balance(problem_of(case))
    least_mb = int(re.search(r"is (\d+) MB", str(refusal.value))[1])
    problem = problem_of({"input": case["input"] | {"memory_limit": least_mb}})
    assert problem.peak_memory_mb(balance(problem).assignment).max() == least_mb
    with pytest.raises(NothingFitsError):
        balance(problem_of({"input": case["input"] | {"memory_limit": least_mb - 1}}))


@pytest.mark.parametrize(
    ("count", "microbatches", "word"), [(5, 8, "cannot fill"), (600, 8, "512"), (8, 10**6, "microbatches")]
)
def test_sizes_out_of_range_are_refused(count, microbatches, word):
    body = Group("body", count, 1.0, 1.0, {RECOMPUTE_KINDS[0]: Option(2.0, 1.0)})
    with pytest.raises(InputError, match=word):
        Problem(
            Layers(Group("head"), (body,), Group("tail")), pipeline_named("1f1b", 8, 1, microbatches), 1e6
        )
