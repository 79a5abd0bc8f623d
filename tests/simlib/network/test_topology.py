import random
from collections import Counter

from simlib.network.topology import Span, span
from simlib.spec.operations import Group


def counted(group, starts, domain_size):
    groups = [
        Counter((start + i * group.stride) // domain_size for i in range(group.size)) for start in starts
    ]
    members = [count for counts in groups for count in counts.values()]
    return Span(max(map(len, groups)), min(members), max(members))


def test_tiled_groups_lie_where_counting_every_rank_finds_them():
    rng = random.Random(0)
    for _ in range(2000):
        group = Group("g", rng.randint(1, 25), rng.randint(1, 12))
        block, domain_size = group.size * group.stride, rng.choice([1, 2, 4, 6, 8, 16, 72])
        devices = block * rng.randint(1, 9)
        starts = [rank for rank in range(devices) if rank % block < group.stride]
        assert span(group, domain_size, devices) == counted(group, starts, domain_size)


def test_groups_with_given_starts_do_too():
    rng = random.Random(1)
    for _ in range(2000):
        first, step = rng.randrange(20), rng.randint(1, 9)
        starts = range(first, first + step * rng.randint(1, 20), step)
        group = Group("g", rng.randint(2, 9), rng.randint(1, 12), starts)
        assert span(group, 8, 1024) == counted(group, starts, 8)


def test_a_misaligned_size_crosses_nodes_only_when_there_are_enough_groups():
    assert span(Group("tp", 3), 8, devices=6) == Span(1, 3, 3)
    assert span(Group("tp", 3), 8, devices=9) == Span(2, 1, 3)
    assert span(Group("tp", 24), 8, devices=48) == Span(3, 8, 8)


def test_a_huge_cluster_is_not_walked():
    assert span(Group("dp", 2**40, stride=2), 8, devices=2**41) == Span(2**38, 4, 4)
