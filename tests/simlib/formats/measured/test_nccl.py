import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simlib.formats.measured.nccl import read_log
from simlib.spec.errors import InputError

RANKS = [f"#  Rank {rank} Group 0 Pid 7 on host{rank // 2} device 0 [0x1b] NVIDIA H200" for rank in range(4)]
NEW = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"
ROW = "4096 1024 float sum -1 31.5 0.13 0.20 0 99.0 0.04 0.06 0"


@pytest.fixture
def read(tmp_path):
    def read(*lines, name="test.log"):
        (tmp_path / name).write_text("\n".join(lines))
        return read_log(tmp_path / name)

    return read


def results(curve):
    return [(timing.size_bytes, timing.time_us) for timing in curve.timings]


@pytest.mark.parametrize(
    ("header", "row", "kind"),
    [
        (NEW, ROW, "all_reduce"),
        (NEW, "4096 256 float sum -1 31.5 0.13 0.10 0 99.0 0.04 0.03 0", "reduce_scatter"),
        (NEW, "4096 256 float none -1 31.5 0.13 0.10 0 99.0 0.04 0.03 0", "all_gather"),
        (NEW, "4096 256 float none -1 31.5 0.13 0.10 0 99.0 0.04 0.03 N/A", "all_to_all"),
        (NEW, "4096 1024 float sum -1 31.5 0.13 0.13 0 99.0 0.04 0.04 N/A", "send_recv"),
        (NEW, "4096 256 float none -1 31.5 0.13 0.10 N/A 99.0 0.04 0.03 N/A", None),
        ("# size count type time algbw busbw error", "4096 256 float 31.5 0.13 0.10 N/A", "all_gather"),
        (
            "# size count type redop time algbw busbw error",
            "4096 1024 float sum 31.5 0.1 0.2 0e+00",
            "all_reduce",
        ),
        ("# size count type redop time algbw busbw error", "4096 256 float 31.5 0.1 0.1 N/A", None),
    ],
)
def test_each_column_layout_gives_the_out_of_place_time(read, header, row, kind):
    (curve,) = read(*RANKS, header, row)
    assert results(curve) == [(4096, 31.5)]
    assert (curve.likely_kind, curve.ranks, curve.nodes, curve.device) == (kind, 4, 2, "nvidia h200")


@pytest.mark.parametrize("heading", ["avg_time(us):", "aveg_time(us):"])
def test_an_hccl_log_gives_times_and_no_ranks(read, heading):
    header = f"data_size(Bytes): | {heading} | alg_bandwidth(GB/s): | check_result:"
    (curve,) = read(header, "8192 | 70.25 | 999.0 | success", name="AllGather_8p.txt")
    assert (results(curve), curve.likely_kind, curve.ranks) == ([(8192, 70.25)], "all_gather", None)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, len(ROW.split()) - 1)))
def test_mpi_tags_anywhere_in_a_row_change_nothing(tmp_path_factory, places):
    words = [word + "[1,0]<stdout>:" * (index in places) for index, word in enumerate(ROW.split())]
    path = tmp_path_factory.mktemp("log") / "test.log"
    path.write_text("".join(f"[1,0]<stdout>:{line}\r\n" for line in (NEW, " ".join(words))))
    assert results(read_log(path)[0]) == [(4096, 31.5)]


def test_a_row_that_debug_messages_broke_is_joined(read):
    debug = "host0:11:12 [0] NCCL INFO Connected all rings"
    (curve,) = read(NEW, f"4096 1024 float sum -1{debug}", debug, "31.5 0.13 0.20 0 99.0 0.04 0.06 0")
    assert results(curve) == [(4096, 31.5)]


def test_one_file_holds_several_tests_and_those_not_modelled_are_reported(read):
    lines = [
        line
        for program in ("alltoall", "broadcast", "all_reduce")
        for line in (f"# Collective test starting: {program}_perf", *RANKS, NEW, ROW)
    ]
    with pytest.warns(UserWarning, match="broadcast is not modelled"):
        assert [curve.named_kind for curve in read(*lines)] == ["all_to_all", "all_reduce"]


def test_a_bad_row_is_reported_and_the_others_stay(read):
    with pytest.warns(UserWarning, match=r"test.log, line 3"):
        (curve,) = read(NEW, ROW, "8192 2048 float sum -1 3")
    assert results(curve) == [(4096, 31.5)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((*RANKS, NEW), "test.log has no result lines"),
        ((NEW, "# (B) (elements) (ticks)", ROW), "line 2: unknown unit ticks"),
        ((NEW.replace(" time", " cputime"), ROW), "line 1: no column is `time`"),
    ],
)
def test_refusals_name_the_file(read, lines, message):
    with pytest.raises(InputError, match=message):
        read(*lines)


@pytest.mark.parametrize(
    "paste",
    [
        lambda line: "[0] " + line.replace(" -1", " -1[0]").replace(" 0 99", " 0[0] 99"),
        lambda line: " 0: " + line.replace(" 31.5", "  0: 31.5"),
        lambda line: f"> {line}",
        lambda line: line.lstrip("# "),
        lambda line: line.replace("#", "\\#", 1).replace(" ", "\xa0"),
        lambda line: f"gpu-node01: {line}",
        lambda line: f"[pod/launcher-x7/mpi] 2025-03-01T10:00:00.123456789Z {line}",
        lambda line: f"[2025-03-01 10:00:00] [default0]:{line}",
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_pasted_or_labelled_log_reads_as_the_plain_one(read, paste):
    assert read(*map(paste, (*RANKS, NEW, ROW))) == read(*RANKS, NEW, ROW)
