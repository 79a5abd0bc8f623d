import gzip

import pytest

from simlib.formats.traces import astra_text, simai_text
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target
from simlib.graph.nodes import Compute, Join
from simlib.spec.errors import InputError

TEXT = """HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 2 ep: 4 pp: 2 vpp: 1 ga: 1 all_gpus: 32 \
checkpoints: 0 checkpoint_initiates: 0 pp_comm 512.0
2
low -1 100 ALLGATHER 1000 200 BROADCAST 8 300 REDUCESCATTER_DP_EP 4000 100
high -1 10 ALLTOALL_EP 2000 20 NONE 0 30 ALLREDUCE 3000 100
"""


def read(tmp_path, text=TEXT, **target):
    path = tmp_path / "workload.txt.gz"
    path.write_bytes(gzip.compress(text.encode()))
    return format_of(path).read(path, Target(**target))


def joins(trace):
    nodes = [node for node in trace.graph.nodes_of(0) if isinstance(node.work, Join)]
    return [(*node.work.collective, *node.work.members[1:3]) for node in nodes]


def times_ns(trace):
    nodes = trace.graph.nodes_of(0)
    return [node.work.duration_ns for node in nodes if isinstance(node.work, Compute) and not node.call]


def test_sizes_are_whole_buffers_and_times_are_nanoseconds(tmp_path):
    trace = read(tmp_path)
    assert joins(trace) == [
        ("send_recv", 512, 2, 16),
        ("all_gather", 1000, 2, 1),
        ("all_to_all", 2000, 4, 2),
        ("all_reduce", 3000, 8, 2),
        ("reduce_scatter", 4000, 2, 8),
    ]
    assert times_ns(trace) == [100, 10, 20, 30, 200, 300]
    assert trace.graph.nodes_of(0)[0].repeats == 2
    assert any("BROADCAST" in note for note in trace.notes)


def test_only_weight_gradients_do_not_block(tmp_path):
    nodes = read(tmp_path).graph.nodes_of(0)
    awaited = {place for node in nodes for place in node.after}
    unawaited = [node.call.op for place, node in enumerate(nodes) if place not in awaited]
    assert unawaited == ["ALLREDUCE", "REDUCESCATTER_DP_EP"]


def test_other_devices_change_the_data_parallel_groups(tmp_path):
    assert [size for _, _, size, _ in joins(read(tmp_path, devices=9216))[1:]] == [2, 4, 2304, 576]
    assert [size for _, _, size, _ in joins(read(tmp_path, devices=8))[1:]] == [2, 2, 2, 1]


def test_a_title_is_skipped(tmp_path):
    assert read(tmp_path, f"Workload of May\r\n\r\n{TEXT}").graph == read(tmp_path).graph


def test_a_checkpoint_runs_forward_again(tmp_path):
    text = TEXT.replace("checkpoints: 0", "checkpoints: 1 0").replace("initiates: 0", "initiates: 1 1")
    assert times_ns(read(tmp_path, text)) == [100, 10, 100, 20, 30, 200, 300]


def test_the_first_line_tells_simai_from_astra_sim(tmp_path):
    path = tmp_path / "workload.txt"
    for key, wanted in (("", astra_text), (" model_parallel_NPU_group: 1", simai_text)):
        path.write_text(f"DATA{key}\n1\nmodel_parallel_NPU_group: -1 1 NONE 0 1 NONE 0 1 ALLREDUCE 8 0\n")
        assert format_of(path) is wanted.FORMAT


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("all_gpus: 32", "all_gpus: 30", "multiple of 4"),
        ("all_gpus: 32", "", "set devices="),
        ("all_gpus: 32", "all_gpus: 1", "multiple of 4"),
        ("ep: 4", "ep:", "ep has no value"),
        ("checkpoints: 0", "checkpoints: 1 7", "follow checkpoints"),
        ("\n2\n", "\n3\n", "line 2: the layer count"),
        (" 2000 ", " -5 ", "line 4, column 5"),
        ("HYBRID_TRANSFORMER_FWD_IN_BCKWD", "HYBRID_DLRM", "not supported"),
    ],
)
def test_refusals(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, TEXT.replace(old, new))
