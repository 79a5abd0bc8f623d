from itertools import permutations

import numpy as np
import pytest

from simlib.embedding.routing import Router, solve_exactly
from simlib.spec.errors import InputError


def csr(examples):
    rows = np.array([row for example in examples for row in example], np.int64)
    return np.cumsum([0, *map(len, examples)]), rows


def ragged(rng, count, rows=14, longest=6):
    """Examples that may be empty or repeat a row, with keys past 32 bits."""
    return [((rng.zipf(1.3, rng.integers(longest + 1)) % rows - 2) << 40).tolist() for _ in range(count)]


def needs(examples, assignment):
    return {(row, int(trainer)) for rows, trainer in zip(examples, assignment, strict=True) for row in rows}


def is_even(assignment, trainers):
    return np.bincount(assignment).tolist() == [len(assignment) // trainers] * trainers


def test_a_case_by_hand():
    batch = csr([[1, 2], [3, 4], [1, 2, 2], [3, 5]])
    assert Router(2).route(*batch)[1:] == (8, 4, 3)
    assignment, *counts = Router(2, "optimized").route(*batch)
    assert counts == [5, 3, 0]
    assert assignment[0] == assignment[2] != assignment[1] == assignment[3]


@pytest.mark.parametrize("policy", ["contiguous", "optimized"])
@pytest.mark.parametrize(("trainers", "lookahead", "warm"), [(1, 2, True), (3, 3, False), (9, 3, True)])
def test_counts_are_those_of_plain_caches(policy, trainers, lookahead, warm):
    rng, router, last = np.random.default_rng(trainers), Router(trainers, policy, lookahead, warm), {}
    for step in range(10):
        examples = ragged(rng, 18, rows=60, longest=0 if step == 4 else 6)
        routed = router.route(*csr(examples))
        held = {(row, one) for row, (at, who) in last.items() if step - at < lookahead for one in who}
        held = held if warm else set()
        needed = needs(examples, routed.assignment)
        users = {row: {one for other, one in needed if other == row} for row, _ in needed}
        assert is_even(routed.assignment, trainers)
        assert routed.fetched == len(needed - held)
        assert routed.busiest == max(sum(one == w for _, one in needed - held) for w in range(trainers))
        assert routed.shared == sum(len(who) > 1 for who in users.values())
        assert routed.fetched <= len(needs(examples, np.arange(18) // (18 // trainers)) - held)
        last |= {row: (step, who) for row, who in users.items()}
        in_window = sorted(row for row, (at, _) in last.items() if warm and step + 1 - at < lookahead)
        assert router.caches.keys.tolist() == in_window


@pytest.mark.parametrize("seed", range(12))
def test_routing_reaches_the_optimum_of_the_milp(seed):
    count, trainers = [(12, 2), (9, 3), (8, 4)][seed % 3]
    examples = ragged(np.random.default_rng(seed), count)
    exact = solve_exactly(*csr(examples), trainers, 30)
    assert exact.proved
    assert is_even(exact.assignment, trainers)
    assert exact.lower_bound == exact.fetched == len(needs(examples, exact.assignment))
    assert Router(trainers, "optimized", seed=seed).route(*csr(examples)).fetched == exact.fetched


@pytest.mark.parametrize("seed", range(6))
def test_the_milp_agrees_with_enumeration_from_a_poor_start(seed, monkeypatch):
    trainers = 2 + seed % 2
    start = np.arange(6)[::-1] % trainers
    monkeypatch.setattr("simlib.embedding.routing_exact.anneal", lambda *_: start)
    examples = ragged(np.random.default_rng(seed), 6, longest=9)
    least = min(len(needs(examples, one)) for one in set(permutations(start)))
    assert solve_exactly(*csr(examples), trainers, 30)[1:] == (least, least, True)


@pytest.mark.parametrize(("count", "time_limit_s"), [(64, 0), (64, 0.1), (4096, 30)])
def test_a_batch_too_large_to_prove_gets_a_bound(count, time_limit_s):
    examples = np.random.default_rng(0).integers(count, size=(count, 8)).tolist()
    exact = solve_exactly(*csr(examples), 4, time_limit_s)
    assert not exact.proved
    assert is_even(exact.assignment, 4)
    assert len(np.unique(examples)) <= exact.lower_bound < exact.fetched
    assert exact.fetched == len(needs(examples, exact.assignment))


def test_hidden_groups_are_found():
    rng = np.random.default_rng(0)
    rows = rng.integers(40, size=(512, 6)) + 40 * (rng.permutation(512) % 8)[:, None]
    assert Router(8, "optimized").route(*csr(rows.tolist())).fetched == len(np.unique(rows))


def test_examples_of_many_popular_rows_do_not_all_crowd_one_trainer():
    batch = csr((np.random.default_rng(0).zipf(1.2, (128, 200)) % 100_000 * 200 + np.arange(200)).tolist())
    assert Router(8, "optimized").route(*batch).fetched < 0.98 * Router(8).route(*batch).fetched


def test_examples_follow_their_rows_to_warm_caches():
    router, examples = Router(4, "optimized", lookahead=2, warm=True), [[row] for row in range(32)]
    first, second = router.route(*csr(examples)), router.route(*csr(examples[::-1]))
    assert (first.fetched, second.fetched) == (32, 0)
    assert second.assignment.tolist() == first.assignment[::-1].tolist()


def test_the_seed_decides_the_assignment():
    batch = csr(ragged(np.random.default_rng(0), 128, rows=200))
    one, same, other = (Router(4, "optimized", seed=seed).route(*batch).assignment for seed in (1, 1, 2))
    assert one.tolist() == same.tolist() != other.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Router(8).route(*csr([[1]] * 100)), "batch_size to 96 or 104, or trainers to 5 or 10"),
        (lambda: solve_exactly(*csr([[1]] * 3), 8, 1), "batch_size to 8, or trainers to 3$"),
        (lambda: solve_exactly(*csr([[1]]), 0, 1), "trainers=0"),
        (lambda: solve_exactly(*csr([[1]]), 1, -1), "time_limit_s=-1"),
        (lambda: Router(2, "optimised"), "did you mean optimized"),
        (lambda: Router(0), "trainers=0"),
        (lambda: Router(2, lookahead=0), "lookahead=0"),
        (lambda: Router(2).route(*csr([])), "no examples"),
        (lambda: Router(2).route(np.array([0, 1, 5]), np.arange(3)), "offsets must rise"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
