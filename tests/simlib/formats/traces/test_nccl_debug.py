import pytest

from simlib.formats.traces import nccl_debug
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target
from simlib.spec.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def line(op, count, datatype=9, ranks=4, peer=0, device=0):
    return (
        f"node-0:{10 + device}:99 [{device}] NCCL INFO {op}: opCount d sendbuff (nil) recvbuff 0x7f "
        f"count {count} datatype {datatype} op 0 root {peer} comm 0x5{ranks} [nranks={ranks}] stream 0x6\n"
    )


def read(tmp_path, *lines):
    path = tmp_path / "job.out"
    path.write_text("node-0:10:10 [0] NCCL INFO Bootstrap : Using eth0\n" + "".join(lines))
    return format_of(path).read(path, Target()).log


def calls(log):
    return [(call.kind, call.whole_bytes(log.world_size), count) for call, count in log.counts().items()]


def test_counts_become_whole_buffers_and_steps_are_found(tmp_path):
    step = line("AllGather", 100), line("ReduceScatter", 100, 7), "[rank0]:" + line("AllReduce", 100, ranks=2)
    log = read(tmp_path, line("Broadcast", 3, 4), line("AllReduce", 1, ranks=1), *step * 3)
    assert calls(log) == [
        ("broadcast", 24, 1),
        ("all_gather", 800, 3),
        ("reduce_scatter", 1600, 3),
        ("all_reduce", 200, 3),
    ]
    assert (log.world_size, log.steps, log.timings) == (4, 3, {})


def test_only_the_first_process_counts_and_the_others_show_the_world_size(tmp_path):
    log = read(tmp_path, *(line("AllReduce", 8, ranks=2, device=device).strip() + " " for device in range(8)))
    assert (calls(log), log.world_size) == ([("all_reduce", 16, 1)], 8)


def test_sends_to_every_rank_are_an_all_to_all_and_a_pipelines_are_not(tmp_path):
    everyone = [line(op, 10 + peer, peer=peer) for peer in range(4) for op in ("Send", "Recv")]
    neighbour = [line(op, 50, ranks=2, peer=1) for op in ("Send", "Recv")]
    log = read(tmp_path, *everyone * 2, *neighbour * 2)
    assert calls(log) == [("all_to_all", 92, 2), ("send", 100, 2), ("recv", 100, 2)]


def test_colours_and_pasted_spaces_change_nothing(tmp_path):
    pasted = line("AllReduce", 8).replace("INFO", "\x1b[32mINFO\x1b[0m").replace(" ", "\xa0")
    assert calls(read(tmp_path, pasted)) == [("all_reduce", 16, 1)]


def test_faults_name_their_line(tmp_path, monkeypatch):
    whole, cut = line("AllReduce", 8), line("AllReduce", 8)[:80]
    with pytest.warns(UserWarning, match="line 3: a call is cut off"):
        assert calls(read(tmp_path, whole, cut)) == [("all_reduce", 16, 1)]
    with pytest.raises(InputError, match="line 2: no whole call"):
        read(tmp_path, cut)
    with pytest.raises(InputError, match="line 2: datatype is 77"):
        read(tmp_path, line("AllReduce", 8, 77))
    monkeypatch.setattr(nccl_debug, "PROFILE_BYTES", 100)
    with pytest.raises(InputError, match="at most 100 bytes"):
        read(tmp_path, whole)
