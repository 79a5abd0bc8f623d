import gzip
import json
import tracemalloc

import pytest

from simlib.formats.traces import kineto
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target
from simlib.spec.errors import InputError


def event(category, name, start_us, duration_us, args=None):
    return {"ph": "X", "cat": category, "name": name, "ts": start_us, "dur": duration_us, "args": args or {}}


def labelled(start_us, name="allreduce", inputs=100, outputs=100, dtype="Float", ranks=range(8)):
    """Return the five events of one collective."""
    args = {"Collective name": name, "In msg nelems": inputs, "Out msg nelems": outputs, "dtype": dtype}
    args |= {"Group size": len(ranks), "Process Group Ranks": str(list(ranks))}
    return [
        event("cpu_op", "c10d::allreduce_", start_us - 9, 8),
        event("cpu_op", "record_param_comms", start_us - 8, 6, args),
        event("user_annotation", "nccl:all_reduce", start_us - 7, 4),
        event("gpu_user_annotation", "nccl:all_reduce", start_us, 50),
        event("kernel", "ncclDevKernel_Generic_int8_t(ncclDevComm*)", start_us, 50, args),
    ]


def read(tmp_path, events, pack=bytes):
    path = tmp_path / "rank0.json"
    path.write_bytes(pack(json.dumps({"distributedInfo": {"world_size": 8}, "traceEvents": events}).encode()))
    return format_of(path).read(path, Target()).log


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_each_collective_counts_once(tmp_path, pack):
    events = [event("kernel", "gemm", 0, 90), event("gpu_user_annotation", "ProfilerStep#1", 5, 900)]
    for start_us in (0, 1000):
        events += [event("user_annotation", "ProfilerStep#1", start_us, 1000), *labelled(start_us + 100)]
        events += labelled(start_us + 400, "_allgather_base", 10, 40, "BFloat16", range(1, 8, 2))
    log = read(tmp_path, events, pack)
    (step,) = log.stretches
    calls = [(c.kind, c.whole_bytes(8), c.group.size, c.group.stride) for c, _, _ in step.entries]
    assert (calls, step.repeats) == ([("all_reduce", 400, 8, 1), ("all_gather", 80, 4, 2)], 2)
    assert [*(each.gap_s for each in step.entries), step.tail_s] == pytest.approx([100e-6, 250e-6, 550e-6])
    assert [each.total_s for each in log.timings.values()] == pytest.approx([100e-6, 100e-6])


@pytest.mark.parametrize(("kernel", "logged_s"), [("AllGather", [70e-6]), ("SendRecv", [])])
def test_an_old_all_gather_is_a_shard_and_is_timed_only_by_its_own_kernel(tmp_path, kernel, logged_s):
    shard = {"Input Dims": [[2, 5]], "Input type": ["c10::Half"]}
    events = [
        event("cpu_op", "c10d::_allgather_base_", 0, 9, {"Input Dims": [[40], [2, 5], []]}),
        event("user_annotation", "nccl:_all_gather_base", 1, 5, shard),
        event("kernel", f"ncclKernel_{kernel}_RING_LL_Sum_int8_t", 20, 70),
    ]
    log = read(tmp_path, events)
    (call,) = log.counts()
    assert (call.size_bytes, call.whole_bytes(8), call.group.size) == (20, 80, 4)
    assert [each.total_s for each in log.timings.values()] == pytest.approx(logged_s)


def test_a_kernel_is_known_by_its_name_whatever_its_category(tmp_path):
    events = labelled(10) + labelled(100)
    events[-1]["cat"] = " kernel."
    assert sum(read(tmp_path, events).counts().values()) == 2


def test_an_unknown_operation_is_kept(tmp_path):
    assert [(call.op, call.kind) for call in read(tmp_path, labelled(10, "mix")).counts()] == [("mix", None)]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([event("kernel", "gemm", 0, 9)], "no NCCL call"),
        ([event("user_annotation", "nccl:all_reduce", 0, 9)], "record_shapes=True"),
        ([event("kernel", "ncclKernel", "soon", 9)], "give ts"),
        (labelled(10, dtype="Quaternion"), "Quaternion is unknown"),
        (labelled(10, inputs="many"), "In msg nelems"),
        ({}, "no list of traceEvents"),
    ],
)
def test_refusals(tmp_path, events, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, events)


def test_the_limit_holds_after_unzipping(tmp_path, monkeypatch):
    monkeypatch.setattr(kineto, "PROFILE_BYTES", 2000)
    with pytest.raises(InputError, match="at most 2000 bytes"):
        read(tmp_path, labelled(10) * 20, gzip.compress)


def test_deep_eps_kernels_are_no_computation_and_cannot_be_replayed_alone(tmp_path):
    events = [
        event("user_annotation", "ProfilerStep#1", 0, 1000),
        event("kernel", "void deep_ep::layout::get_dispatch_layout<256>(long*)", 50, 10),
        event("kernel", "void deep_ep::internode::dispatch<false, 8>(int4*)", 100, 300),
    ]
    with pytest.raises(InputError, match=r"DeepEP's 1 kernels .* no other traffic"):
        read(tmp_path, events)
    with pytest.warns(UserWarning, match=r"DeepEP's 1 kernels \(0.3 ms\) carry no sizes"):
        (step,) = read(tmp_path, events + labelled(900)).stretches
    assert [(call.op, call.kind) for call, _, _ in step.entries] == [
        ("deep_ep::internode::dispatch", None),
        ("allreduce", "all_reduce"),
    ]
    assert [*(each.gap_s for each in step.entries), step.tail_s] == pytest.approx([100e-6, 500e-6, 50e-6])


def test_a_profile_is_streamed(tmp_path):
    path, other = (
        tmp_path / "long.json",
        '{"ph": "X", "name": "aten::mm", "ts": 1, "dur": 1, "args": {"a": "%s"}}',
    )
    path.write_text(
        '\ufeff{{"traceEvents": [{}], "distributedInfo": {{"rank": 3}}}}'.format(
            ",".join([other % ("x" * 900)] * 8000)
        )
    )
    tracemalloc.start()
    read = kineto.read_events(path, lambda event: False)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read == ({"rank": 3}, []) and peak_bytes < path.stat().st_size / 10
    for text, message in (
        ('{"traceEvents": [' + "[" * 10**6, "nested"),
        (path.read_text()[:5000], "no whole JSON"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            kineto.read_events(path, lambda event: False)
