import random

import pytest

from simlib.graph.nodes import Compute, Graph, Join, Node, Program, Receive, Send
from simlib.graph.runner import run_graph
from simlib.network import backend_for
from simlib.spec.errors import InputError
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, Group
from tests.jobs import job_of

REDUCE = Collective("all_reduce", 2**20)


def backend(devices):
    return backend_for(BackendSpec(), job_of().hardware, devices)


def run(graph):
    return run_graph(graph, backend(graph.devices))


def chain(*works):
    return [Node(f"n{place}", work, (place - 1,) if place else ()) for place, work in enumerate(works)]


def ends_ns(graph):
    ends = {rank: times.end_ns for times in run(graph) for rank in times.ranks}
    return [ends[rank] for rank in range(graph.devices)]


def time_ns(collective, group, devices):
    return round(backend(devices).time_s(collective, group) * 1e9)


def test_ranks_that_do_the_same_are_run_once():
    works = Compute(5), Join(REDUCE, Group("g", 8))
    (times,) = run(Graph.uniform(2**23, chain(*works)))
    assert len(times.ranks) == 2**23
    assert len(run(Graph.of_ranks([chain(*works)] * 16))) == 1


def test_the_slots_overlap_and_each_instant_counts_once():
    nodes = [Node("a", Compute(100)), Node("b", Compute(50)), Node("host", Compute(10**6, on_cpu=True))]
    nodes += [Node(name, Join(REDUCE, Group("g", 2))) for name in "rs"]
    (times,) = run(Graph.uniform(2, nodes))
    both_ns = 2 * time_ns(REDUCE, Group("g", 2), 2)
    assert times.parts_ns == {
        "compute": 150,
        "communication": both_ns - 150,
        "cpu": 10**6 - both_ns,
        "idle": 0,
    }
    assert times.exposed_ns == 10**6 - 150


def test_a_collective_waits_for_its_last_member_and_for_no_other_group():
    lists = [chain(Compute(1000 * rank), Join(REDUCE, Group("g", 2))) for rank in range(4)]
    alone_ns = time_ns(REDUCE, Group("g", 2), 4)
    assert ends_ns(Graph.of_ranks(lists)) == [alone_ns + late for late in (1000, 1000, 3000, 3000)]
    assert run(Graph.of_ranks(lists))[0].parts_ns["idle"] == 1000


def test_a_send_does_not_wait_and_a_receive_holds_no_slot():
    receiver = [Node("late", Receive(-1, 8, tag=2)), Node("early", Receive(-1, 8, tag=1))]
    graph = Graph.of_ranks(
        [chain(Send(1, 8, 1), Send(1, 8, 2)), [*receiver, Node("c", Compute(10**6), (1,))]]
    )
    send_ns = time_ns(Collective("send_recv", 8), Group("g", 2), 2)
    assert ends_ns(graph) == [2 * send_ns, send_ns + 10**6]


@pytest.mark.parametrize("seed", range(8))
def test_shared_lists_give_the_times_of_ranks_that_are_run_one_by_one(seed):
    rng = random.Random(seed)
    width, stages = rng.choice([2, 4, 6]), rng.randint(3, 6)
    work = [Compute(rng.randrange(10**5)), Join(REDUCE, Group("tensor", 2))]
    sync = Join(REDUCE, rng.choice([Group("data", width // 2, 2), Group("tied", stages, width)]))
    up, down = Send(width, 2**20), Receive(-width, 2**20)
    lists = [chain(*work, up, sync), *[chain(down, *work, up, sync)] * (stages - 2), chain(down, *work, sync)]
    lists = [nodes for nodes in lists for _ in range(width)]
    apart = Graph(len(lists), tuple(Program((rank,), tuple(nodes)) for rank, nodes in enumerate(lists)))
    assert len(Graph.of_ranks(lists).programs) == 3
    assert ends_ns(Graph.of_ranks(lists)) == ends_ns(apart)


def test_a_very_wide_trace_is_not_repeated():
    wide = Graph(1, (Program((0,), (Node("alone", Compute(1.0)),) * 5000),))
    with pytest.raises(InputError, match="too wide to repeat"):
        wide.repeated(2)


def test_passes_follow_each_other():
    graph = Graph.uniform(1, [Node("a", Compute(10)), Node("b", Compute(30, on_cpu=True))])
    assert ends_ns(graph.repeated(3)) == [90]


def joins(*groups):
    return chain(*(Join(REDUCE, group) for group in groups))


@pytest.mark.parametrize(
    ("lists", "words"),
    [
        (
            [joins((0, 1), (0, 2)), joins((1, 2), (0, 1)), joins((0, 2), (1, 2))],
            "stuck: rank 0 runs n0 .* waits for rank 1; rank 1 .* rank 2; rank 2 .* rank 0",
        ),
        ([joins((0, 1)), []], "waits for rank 1"),
        (
            [joins((0, 1)), chain(Join(REDUCE._replace(size_bytes=8), (0, 1)))],
            "disagree.*1048576 bytes.* 8 bytes",
        ),
        ([chain(Send(1, 8)), chain(Receive(-1, 9))], "receive of 9 bytes .* never sent"),
        (
            [[Node("z", Compute(1), (1,)), Node("a", Compute(1), (2,)), Node("b", Compute(1), (1,))]],
            "^a .*cycle",
        ),
        ([chain(Send(2, 8)), []], "names rank 2, and there are 2"),
        ([joins((1, 2)), joins((1, 2)), joins((1, 2))], "rank 0 runs n0, but is not in its group"),
        ([joins(Group("g", 2))] * 3, "ranks 2 to 3, and there are 3"),
    ],
)
def test_a_trace_that_cannot_end_is_named(lists, words):
    with pytest.raises(InputError, match=words):
        run(Graph.of_ranks(lists))


def test_a_message_that_nobody_receives_is_a_warning():
    with pytest.warns(UserWarning, match="rank 1 never receives"):
        run(Graph.of_ranks([chain(Send(1, 8)), []]))
