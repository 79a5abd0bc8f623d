import gzip
import random
from collections import Counter

import pytest

from simlib.formats.traces import aicb, aicb_writer
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target
from simlib.graph.chain import exchange_of
from simlib.graph.log import CommLog, Entry, LoggedCall, LoggedGroup, Stretch
from simlib.graph.nodes import Compute, Join
from simlib.spec.errors import InputError


def row(op, group=None, ranks=None, size=0, elapsed=None):
    return f"CommType.{op},{group and 'CommGroup.' + group},{ranks},{size},x,None,None,,{elapsed},None,None,1"


def csv_text(*rows):
    return "\n".join([aicb_writer.HEADER, *rows]) + "\n"


WORKLOAD = csv_text(
    row("broadcast", "dp_group", 4, 100),
    row("epoch_end"),
    row("computation", "all", None, "((2 3) (3 4))", 5000),
    row("all_gather", "dp_group", 4, 4096),
    row("all_reduce", "tp_group", 2, 64),
    row("all_to_all", "ep_group", 4, 128),
    row("epoch_end"),
)


def read(tmp_path, content, **target):
    path = tmp_path / "trace.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert format_of(path) is aicb.FORMAT
    return aicb.FORMAT.read(path, Target(**target))


def totals(trace):
    joins, compute_ns = Counter(), 0
    for node in trace.graph.nodes_of(0):
        if isinstance(node.work, Join):
            joins[*node.work.collective, *node.work.members[1:3]] += node.repeats
        elif isinstance(node.work, Compute):
            compute_ns += node.work.duration_ns * node.repeats
    return joins, round(compute_ns)


def test_a_workload_has_whole_buffers_nanoseconds_and_groups_that_rescale(tmp_path):
    trace = read(tmp_path, WORKLOAD, devices=32)
    assert (trace.log.world_size, trace.log.steps, trace.log.timings) == (8, 1, {})
    on_32 = [("all_gather", 100, 16, 2), ("all_gather", 4096, 16, 2), ("all_reduce", 64, 2, 1)]
    assert totals(trace) == (Counter([*on_32, ("all_to_all", 128, 4, 2)]), 5000)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(WORKLOAD.encode()),
        "\ufeff[rank0 ~ rank7]\r\n" + WORKLOAD.replace("\n", "\r\n\r\n"),
        WORKLOAD.replace(",", ";").upper(),
        WORKLOAD.replace("((2 3) (3 4))", "((2, 3), (3, 4))"),
        WORKLOAD + "CommType.all_reduce,CommGroup.dp_gr",
    ],
    ids=["gzip", "windows", "semicolons", "commas in shapes", "cut off"],
)
def test_other_spellings_give_the_same_graph(tmp_path, content):
    assert read(tmp_path, content).graph == read(tmp_path, WORKLOAD).graph


def test_a_result_has_milliseconds_and_the_rest_of_an_iteration_is_computation(tmp_path):
    steps = [
        (row("all_reduce", "dp_group", 4, 8, ms), row("epoch_end", elapsed=ms + 3)) for ms in (900, 2, 2)
    ]
    trace = read(tmp_path, csv_text(*(line for step in steps for line in step)))
    (timing,) = trace.log.timings.values()
    assert (timing.total_s, timing.typical_s, timing.startup_s) == pytest.approx((0.904, 0.002, 0.9), 1e-3)
    assert totals(trace)[1] == 9_000_000


def test_the_converters_all_gather_is_a_shard(tmp_path):
    text = "operation,comm_type,msg_size,comm_group,bw\ntrace,all_gather,1.5 KB,dp_group,3\n"
    assert totals(read(tmp_path, text, devices=4))[0] == {("all_gather", 6144, 4, 1): 1}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (row("all_reduce", "dp_group", 4, "2**8"), "line 2, column msg_size"),
        (row("all_reduce", "dp_group", 4, -1), "line 2: msg_size"),
        (row("all_reduce", "dp_grup", 4, 8), "dp_group"),
        (row("all_reduce", "dp_group", 0, 8), "comm_group_size is 0"),
        (row("epoch_end") + "0000000", "keep fewer steps"),
        (f"{row('all_reduce', 'all', 2, 8)}\n{row('all_reduce', 'tp_group', 4, 8)}", "4 ranks, .* run 2"),
        (row("Total", size=8), "remove the row"),
        (row("epoch_end"), "no communication"),
    ],
)
def test_refusals(tmp_path, bad, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, csv_text(bad))


@pytest.mark.parametrize("seed", range(12))
def test_a_written_log_reads_back_to_the_same_totals(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(aicb_writer, "MAX_CALLS", 10 if seed % 2 else 10**6)
    groups = [LoggedGroup(), LoggedGroup("inner", 2, grows=False), LoggedGroup("outer", 4, 2)][: 1 + seed % 3]
    kinds = ["all_reduce", "all_gather", "reduce_scatter", "gather", "reduce", "broadcast"]
    calls = [
        LoggedCall(f"={kind},", chance.randrange(10**9), kind, group, is_shard="gather" in kind)
        for kind in kinds
        for group in groups
    ] + [LoggedCall("send", 64, "send"), LoggedCall("barrier", 0, "barrier")]
    entries = tuple(Entry(call, chance.randint(1, 3), chance.randrange(5) * 1e-6) for call in calls)
    log = CommLog(stretches=(Stretch(entries[:2], steps=0), Stretch(entries, 3, tail_s=1e-3)), world_size=8)
    aicb_writer.write_workload(tmp_path / "out.csv", log, 32)
    back = read(tmp_path, (tmp_path / "out.csv").read_text())

    joins = Counter()
    for call, count in log.counts().items():
        collective, group = exchange_of(call, 8, 32)
        joins[*collective, group.size, group.stride] += count
    gaps_s = sum(each.times * each.gap_s for each in (*entries[:2], *entries * 3))
    assert totals(back) == (joins, round((gaps_s + 3e-3) * 1e9))
    assert (back.graph.devices, back.log.steps) == (32, 3)


def test_rows_are_as_aicb_writes_them(tmp_path):
    entries = (Entry(LoggedCall("reduce", 8, "reduce"), gap_s=2e-6),)
    aicb_writer.write_workload(tmp_path / "out.csv", CommLog(stretches=(Stretch(entries),)), 4)
    assert (tmp_path / "out.csv").read_text().splitlines()[2:] == [
        "CommType.epoch_end,None,None,0,,None,None,,None,None,None,1",
        "CommType.computation,CommGroup.all,4,((1 1) (1 1)),gap,None,None,,2000,None,None,1",
        "CommType.reduce,CommGroup.dp_group,4,8,trace.reduce,0,None,,None,None,None,1",
        "CommType.epoch_end,None,None,0,,None,None,,None,None,None,1",
    ]
