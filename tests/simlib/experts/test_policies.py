from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest

from simlib.experts import (
    Slots,
    contiguous_device_loads,
    device_loads,
    duplicates,
    imbalance,
    lower_bound,
    place,
    slots_fault,
)
from simlib.spec.errors import InputError

A = [90, 132, 40, 61, 104, 165, 39, 4, 73, 56, 183, 86]
B = [20, 107, 104, 64, 19, 197, 187, 157, 172, 86, 16, 27]
TWO_NODES, GLOBAL = Slots(8, 4, nodes=2, groups=4), Slots(8, 4)
# Load, slots, then the placement, busiest device and duplicates from DeepSeek's code, and the true optimum.
VECTORS = {
    "A on two nodes": (A, TWO_NODES, [5, 6, 5, 7, 8, 4, 3, 4, 10, 9, 10, 2, 0, 1, 11, 1], 156, 0, 151),
    "B on two nodes": (B, TWO_NODES, [7, 10, 6, 8, 6, 11, 8, 9, 2, 4, 5, 1, 5, 0, 3, 1], 179.5, 0, 179.5),
    "A": (A, GLOBAL, [10, 6, 10, 7, 0, 2, 11, 4, 5, 9, 5, 4, 8, 3, 1, 1], 138.5, 1, 136),
    "B": (B, GLOBAL, [1, 10, 2, 4, 5, 11, 5, 0, 6, 7, 6, 3, 8, 8, 9, 7], 172, 1, 172),
    "greedy counts are poor (vllm-ascend pull 3042)": (
        [600, 560, 120, 120, 20, 10, 10, 10],
        Slots(8, 8),
        [0, 1, 2, 1, 3, 1, 0, 4, 0, 5, 0, 6, 0, 7, 1, 1],
        232,
        1,
        590 / 3,
    ),
    "an expert twice on a device (EPLB 22)": ([90, 10, 10, 10], Slots(2, 2), [0, 0, 3, 0, 1, 2], 70, 1, 60),
    "a partial dump (SGLang pull 5524)": (
        [9, 7, 0, 0, 0, 0, 0, 0],
        Slots(4, 4),
        [0, 1, 7, 0, 2, 3, 0, 4, 5, 1, 1, 6],
        16 / 3,
        1,
        4.5,
    ),
    "no load": ([0, 0, 0, 0], Slots(2, 4), [0, 1, 2, 3, 0, 0, 0, 0], 0, 3, 0),
}


def busiest(loads, placement, slots):
    return device_loads(np.atleast_2d(loads), placement, slots.devices).max(axis=1)


def assert_valid(placement, experts, slots):
    assert placement.shape[1] == experts + slots.redundant
    for layer in placement:
        assert set(layer) == set(range(experts))
        for node in layer.reshape(slots.nodes, -1):
            assert len(set(node * slots.groups // experts)) == slots.groups // slots.nodes


def random_case(rng, sizes, most_devices):
    """Draw loads with ties, zeros and hot experts, and slots that can keep copies apart."""
    nodes = int(rng.choice([1, 1, 2, 4]))
    groups = nodes * int(rng.integers(1, 5))
    experts = groups * int(rng.choice(sizes))
    devices = nodes * int(rng.integers(1, most_devices + 1))
    least = -(-experts // devices)
    per_device = min(least + int(rng.choice([0, 0, 1, 2, 99])), experts // nodes)
    loads = np.floor(rng.lognormal(rng.choice([0, 5]), rng.choice([0.3, 1, 2]), (3, 4, experts)))
    return loads, Slots(devices, devices * per_device - experts, nodes, groups)


def optimum(load, slots):
    """The least busiest device over every placement without duplicates."""
    experts, best = len(load), np.inf
    if slots.nodes == 2:
        groups = np.reshape(load, (slots.groups, -1))
        halves = [
            np.isin(range(slots.groups), c) for c in combinations(range(slots.groups), slots.groups // 2)
        ]
        return min(max(optimum(groups[m].ravel(), slots.of_node()) for m in (half, ~half)) for half in halves)
    for held in combinations_with_replacement(
        combinations(range(experts), slots.per_device(experts)), slots.devices
    ):
        flat = sum(held, ())
        if len(set(flat)) == experts:
            best = min(best, max(sum(load[e] / flat.count(e) for e in device) for device in held))
    return best


@pytest.mark.parametrize("name", VECTORS)
def test_eplb_gives_deepseeks_answer(name):
    load, slots, expected, most, twice, _ = VECTORS[name]
    placement = place(np.array([[load]]), slots, "eplb")
    assert placement.tolist() == [expected]
    assert busiest(load, placement, slots) == pytest.approx(most)
    assert duplicates(placement, slots.devices) == twice


@pytest.mark.parametrize("name", VECTORS)
def test_default_finds_the_optimum_without_duplicates(name):
    load, slots, *_, best = VECTORS[name]
    placement = place(np.array([[load]]), slots)
    assert_valid(placement, len(load), slots)
    assert busiest(load, placement, slots) == pytest.approx(best)
    assert duplicates(placement, slots.devices) == 0


def test_eplb_rounds_to_float32_as_deepseek_does():
    placement = place(np.array([[[2**24, 2**24 + 1]]]), Slots(3, 1), "eplb")
    assert placement.tolist() == [[0, 1, 0]]


def test_the_bound_shows_what_the_node_constraint_costs():
    """EPLB 19: an expert with 157 gets no copy, because redundant slots are shared out by node."""
    local, anywhere = (lower_bound(np.array([B]), slots)[0] * sum(B) / 8 for slots in (TWO_NODES, GLOBAL))
    assert anywhere <= 172 < local <= 179.5


@pytest.mark.parametrize("seed", range(80))
def test_placements_are_valid_repeatable_and_no_worse_than_their_rivals(seed):
    windows, slots = random_case(np.random.default_rng(seed), sizes=[1, 2, 3, 5], most_devices=9)
    loads, experts = windows[0], windows.shape[2]
    assert slots_fault(experts, slots) is None
    eplb = place(windows[:1], slots, "eplb")
    assert_valid(eplb, experts, slots)
    for given, quick in ((windows, False), (windows, True), (windows[:1], True), (windows[:1], False)):
        placement = place(given, slots, seed=seed, quick=quick)
        assert_valid(placement, experts, slots)
        assert duplicates(placement, slots.devices) == 0
        assert np.array_equal(placement, place(given, slots, seed=seed, quick=quick))
        placed = device_loads(loads, placement, slots.devices)
        assert not (lower_bound(loads, slots) > imbalance(placed) + 1e-9).any()
        if len(given) == 1 and not slots.redundant:
            assert (placed.max(axis=1) <= contiguous_device_loads(loads, slots.devices).max(axis=1)).all()
    apart = [duplicates(layer[None], slots.devices) == 0 for layer in eplb]
    assert (placed.max(axis=1) <= busiest(loads, eplb, slots) + 1e-9)[apart].all()


@pytest.mark.parametrize(
    ("experts", "slots"),
    [
        (6, Slots(2)),
        (6, Slots(3)),
        (6, Slots(3, 3)),
        (5, Slots(3, 1)),
        (5, Slots(4, 3)),
        (4, Slots(4, 8)),
        (3, Slots(5, 2)),
        (8, Slots(4, 0, nodes=2, groups=4)),
        (8, Slots(6, 4, nodes=2, groups=4)),
    ],
)
def test_the_bound_and_the_search_against_exhaustive_search(experts, slots):
    loads = np.floor(np.random.default_rng(experts).lognormal(2, 1.3, (12, experts)))
    best = np.array([optimum(load.tolist(), slots) for load in loads])
    assert (lower_bound(loads, slots) * loads.sum(axis=1) / slots.devices <= best + 1e-9).all()
    assert busiest(loads, place(loads[None], slots), slots) == pytest.approx(best, rel=2e-4)


@pytest.mark.parametrize("redundant", [0, 64])
def test_many_groups_are_placed_without_listing_their_splits(redundant):
    loads = np.random.default_rng(0).lognormal(0, 0.3, (1, 3, 256))
    slots = Slots(32, redundant, nodes=4, groups=256)
    placement = place(loads, slots)
    assert_valid(placement, 256, slots)
    assert (imbalance(device_loads(loads[0], placement, 32)) < 1.005 * lower_bound(loads[0], slots)).all()


def test_placing_for_several_windows_carries_over_to_unseen_load():
    rng = np.random.default_rng(0)
    topics = rng.lognormal(0, 0.8, (3, 6, 64))
    *seen, unseen = np.tensordot(rng.dirichlet([0.5] * 3, 7), topics, axes=1)
    ours, eplb = (
        imbalance(device_loads(unseen, place(np.array(seen), Slots(8, 8), policy), 8)).mean()
        for policy in ("default", "eplb")
    )
    assert ours - 1 < 0.5 * (eplb - 1)


@pytest.mark.parametrize("policy", ["default", "eplb"])
def test_a_windows_length_and_empty_windows_do_not_matter(policy):
    windows = np.random.default_rng(0).lognormal(0, 1, (2, 3, 16))
    padded = np.concatenate([windows * [[[1024]], [[1]]], np.zeros((30, 3, 16))])
    assert np.array_equal(place(padded, Slots(4, 4), policy), place(windows, Slots(4, 4), policy))


def test_contiguous_keeps_the_experts_in_order():
    assert place(np.array([[A, B]]), Slots(4), "contiguous").tolist() == [list(range(12))] * 2


@pytest.mark.parametrize(
    ("windows", "slots", "policy", "message"),
    [
        ([[[1, np.nan, 3, 4]]], Slots(2, 2), "eplb", "layer 0, expert 1 is nan"),
        ([[[1, 2], [3, -4]]], Slots(2), "default", "layer 1, expert 1 is -4"),
        ([[1, 2]], Slots(2), "default", r"shape is \(1, 2\)"),
        ([[[1, 2]]], Slots(2), "epbl", "did you mean eplb"),
        ([[[1, 2, 3, 4]]], Slots(2, 1), "default", "redundant=0 or 2"),
    ],
)
def test_bad_input_is_named(windows, slots, policy, message):
    with pytest.raises(InputError, match=message):
        place(np.array(windows), slots, policy)
