from itertools import combinations, product
from random import Random

import numpy as np
import pytest

from simlib.experts import Server, Slots, device_loads, duplicates, imbalance, lower_bound, place
from simlib.experts.dispatch import slot_shares

SERVERS = [Server("vllm_ascend"), Server("sglang"), Server("sglang", nodes=2)]


def shares_of_expert_0(holders, devices, server):
    """With one slot on each device."""
    others = iter(range(1, devices))
    row = [0 if device in holders else next(others) for device in range(devices)]
    return slot_shares(np.array([row]), devices, server)[0, holders].tolist()


def scored(windows, placement, devices, server):
    return imbalance(device_loads(windows, placement, devices, server))


def test_vllm_ascends_ranks_take_the_copies_in_turn():
    assert shares_of_expert_0([1, 4, 6], 8, Server("vllm_ascend")) == [3 / 8, 3 / 8, 2 / 8]


def test_sglangs_ranks_take_their_own_copy_or_their_nodes_first():
    assert shares_of_expert_0([1, 2, 6], 8, Server("sglang", nodes=2)) == [3 / 8, 1 / 8, 4 / 8]


def sglangs_shares(rows, devices, nodes):
    """Follow each rank by itself, with Python's own generator."""
    shares, size, per_node = np.zeros(rows.shape), rows.shape[1] // devices, devices // nodes

    def near(copies, rank):
        own = [slot for slot in copies if slot // size == rank]
        local = [slot for slot in copies if slot // size // per_node == rank // per_node]
        return copies if len(copies) == 1 else own or (local if local != copies else [])

    for rank in range(devices):
        lots = Random(42)
        for layer, row in enumerate(rows):
            for expert in range(row.max() + 1):
                copies = np.flatnonzero(row == expert).tolist()
                if not (picks := near(copies, rank)):
                    far = [other for other in range(devices) if not near(copies, other)]
                    hand = copies * (len(far) // len(copies)) + lots.sample(copies, len(far) % len(copies))
                    lots.shuffle(hand)
                    picks = hand[far.index(rank) :]
                shares[layer, picks[0]] += 1 / devices
    return shares


@pytest.mark.parametrize(
    ("devices", "size", "experts", "nodes"),
    [(8, 3, 16, 1), (12, 2, 14, 4), (16, 2, 20, 2), (28, 2, 2, 1), (48, 1, 2, 1), (40, 2, 3, 1)],
)
def test_sglangs_lots_are_pythons(devices, size, experts, nodes):
    rng = np.random.default_rng(devices)
    spare = rng.integers(experts, size=(4, devices * size - experts))
    rows = rng.permuted(np.hstack([np.tile(np.arange(experts), (4, 1)), spare]), axis=1)
    found = slot_shares(rows[1:], devices, Server("sglang", nodes, {0: rows[0].tolist()}))
    assert found == pytest.approx(sglangs_shares(rows, devices, nodes)[1:])


@pytest.mark.parametrize("server", SERVERS)
def test_no_placement_beats_the_bound(server):
    rows = [sum(held, ()) for held in product(combinations(range(4), 2), repeat=4)]
    every = np.array([row for row in rows if len(set(row)) == 4])
    loads = np.random.default_rng(0).lognormal(0, 1.5, (60, 4))
    best = scored(loads[:, None].repeat(len(every), axis=1), every, 4, server).min(axis=1)
    assert (lower_bound(loads, Slots(4, 4), server) <= best + 1e-9).all()


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("slots", [Slots(8, 8), Slots(12, 8), Slots(8, 8, 2, 4), Slots(24, 8), Slots(4)])
@pytest.mark.parametrize("count", [1, 3])
def test_placing_for_a_server_is_valid_and_never_worse(server, slots, count):
    windows = np.random.default_rng(count).dirichlet(np.ones(16), (count, 3))
    placement = place(windows, slots, server=server, quick=True)
    assert duplicates(placement, slots.devices) == 0
    for row in placement:
        assert set(row) == set(range(16))
        if slots.nodes > 1:
            assert [len(set(node // 4)) for node in row.reshape(2, -1)] == [2, 2]
    assert device_loads(windows, placement, slots.devices, server).sum(axis=2) == pytest.approx(1)
    ours = scored(windows, placement, slots.devices, server)
    assert (lower_bound(windows[0], slots, server) <= ours[0] + 1e-9).all()
    assert (
        ours.mean() <= scored(windows, place(windows, slots, quick=True), slots.devices, server).mean() + 1e-9
    )


def test_placing_for_sglang_removes_most_of_what_its_rule_adds():
    windows, server = np.random.default_rng(0).lognormal(0, 0.8, (1, 4, 128)), Server("sglang", nodes=4)
    even, ours = (
        scored(windows, place(windows, Slots(16, 16), server=s), 16, server) for s in (None, server)
    )
    assert ours.mean() - 1 < 0.1 * (even.mean() - 1)
