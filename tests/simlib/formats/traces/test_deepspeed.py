import gzip
import random

import pytest

from simlib.formats import lines
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target
from simlib.graph import boundaries, recorder
from simlib.spec.errors import InputError

STEP = [("reduce", "1.0 KB"), ("reduce", "1.0 KB"), ("all_gather_base", "2.0 MB")]
TIMER = "[Rank 0] time (ms) | fwd: 1.00 | bwd: 2.00 | step: 0.10\n"
SUMMARY = """\
Comm. Op            Message Size        Count               Total Latency(ms)   Avg Latency(ms)     tput_avg
all_reduce | [Caller Func: f]
                    16.0 MB             10                  12.00               1.00        223.70     195.73
                    16.0 MB             30                  -3.00               2.00        111.85     97.87
log_summary_barrier
                    0B                  1                   0.10                0.10        0.00       0.00
"""
STRAGGLERS = """\
Breakdown with straggler effect
-------------------------------
Comm. Op            Message Size        Count               Total comm lat(ms)  Total straggler(ms)
all_reduce
                    16.0 MB             40                  7.00                2.00        1.00       0.20
"""


def line(op, size, time_ms=0.5, stamp="10:00:00,000", old=False):
    return (
        f"[2024-01-01 {stamp}] [INFO] [logging.py:96:log_dist] [Rank 0] {'rank=0 | ' * old}comm op: {op}"
        f" | time (ms): {time_ms:.2f} | msg size: {size} | algbw (Gbps): 10.84{' ' * old}"
        " | busbw (Gbps): 10.16\n"
    )


def training(steps=4, timer=TIMER, **style):
    return line("broadcast", "8.0 B", 900) + ("".join(line(*each, **style) for each in STEP) + timer) * steps


@pytest.fixture
def read(tmp_path):
    def read(content, **target):
        path = tmp_path / "run.log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return format_of(path).read_log(path, Target(**target))

    return read


def shape(log):
    return [(len(each.entries), each.repeats, each.steps) for each in log.stretches]


def test_a_verbose_log_gives_sizes_world_start_up_and_steps(read):
    log = read(training())
    sizes = {call.op: (call.size_bytes, call.whole_bytes(16), count) for call, count in log.counts().items()}
    assert sizes == {"broadcast": (8, 8, 1), "reduce": (1024, 1024, 8), "all_gather_base": (2**21, 2**25, 4)}
    assert (log.world_size, shape(log)) == (16, [(1, 1, 0), (3, 4, 1)])
    assert sum("inferred" in note for note in log.notes) == 3


@pytest.mark.parametrize(
    "saved",
    [
        training(old=True),
        training().replace(" | time (ms)", " | [Caller Func: step] | time (ms)"),
        "\ufeff" + training().replace("\n", "\r\n"),
        training().replace("comm op: ", "\x1b[32mcomm op\x1b[0m: ").replace("[2024", " 10%|█ | 1/9\r[2024"),
        gzip.compress(training().encode()),
        "loading\n" * 50_000 + training(),
        training() + SUMMARY,
    ],
    ids=["0.7", "debug", "windows", "colours", "gzip", "preamble", "summary"],
)
def test_every_version_and_way_of_saving_reads_alike(read, saved):
    assert read(saved) == read(training())


def test_a_cut_off_line_is_reported_and_never_misread(read):
    last = line("reduce", "1.0 KB")
    for length in range(last.index("reduce"), last.index("KB") + 2):
        with pytest.warns(UserWarning, match="line 18: a call is cut off"):
            assert read(training() + last[:length]).counts().total() == 13


def test_steps_are_found_without_timers_and_can_be_set(read):
    text = training(timer="") + line("log_summary_barrier", "0B")
    assert shape(read(text)) == [(1, 1, 0), (3, 4, 1), (1, 1, 1)]
    assert shape(read(training(), step_calls=6)) == [(1, 1, 0), (6, 2, 1)]
    assert shape(read(training(), startup_calls=4)) == [(4, 1, 0), (3, 3, 1)]


@pytest.mark.parametrize(
    "keys", [{"startup_calls": 14}, {"step_calls": 14}, {"startup_calls": 4, "step_calls": 10}]
)
def test_boundaries_beyond_the_log_are_refused(read, keys):
    with pytest.raises(InputError, match=f"{next(iter(keys))}=.* more than the 13 calls"):
        read(training(), **keys)


def test_gaps_are_the_stamps_less_the_calls_even_across_midnight(read):
    stamps = "23:59:59,990", "23:59:59,995", "00:00:00,025"
    log = read("".join(line("reduce", f"{n}.0 B", 2, stamp) for n, stamp in enumerate(stamps)))
    assert [entry.gap_s for entry in log.stretches[0].entries] == pytest.approx([0, 0.003, 0.028])


def test_running_totals_are_noticed_and_undone(read):
    text = "".join(line("all_reduce", "1.0 MB", 2 * n) for n in range(1, 31))
    with pytest.warns(UserWarning, match="running_totals=true"):
        read(text)
    (timing,) = read(text, running_totals=True).timings.values()
    assert timing[:2] == pytest.approx((0.06, 0.002))


@pytest.mark.parametrize("seed", range(4))
def test_totals_and_medians_survive_small_blocks_and_full_stores(read, monkeypatch, seed):
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 700)
    monkeypatch.setattr(boundaries, "JUDGED_CALLS", 30)
    monkeypatch.setattr(recorder, "MAX_KEPT_CALLS", 12)
    rng = random.Random(seed)
    steps = [[(rng.choice((1, 2)), rng.randint(1, 99)) for _ in range(rng.randint(1, 20))] for _ in range(30)]
    text = "".join("".join(line("send", f"{s}.0 B", t) for s, t in step) + TIMER for step in steps)
    log = read(text, startup_calls=0)
    assert log.steps == 30
    assert sum(len(stretch.entries) for stretch in log.stretches) <= 12 + 2
    for call, count in log.counts().items():
        times = sorted(t / 1e3 for step in steps for s, t in step if s == call.size_bytes)
        wanted = len(times), sum(times), (times[(count - 1) // 2] + times[count // 2]) / 2, times[-1]
        assert (count, *log.timings[call][:3]) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("prefix", ["", "[default0]:"])
def test_the_last_summary_counts_and_its_stragglers_are_the_same_calls(read, prefix):
    text = (
        SUMMARY.replace(" 10 ", " 5  ")
        + "step 2\n"
        + SUMMARY
        + STRAGGLERS.replace(" ", "\xa0")
        + "wandb: done\n"
    )
    log = read("".join(prefix + each for each in text.splitlines(keepends=True)))
    assert {call.op: n for call, n in log.counts().items()} == {"all_reduce": 40, "log_summary_barrier": 1}
    timing = next(iter(log.timings.values()))
    assert (timing.total_s, timing.typical_s, timing.straggler_s) == pytest.approx((0.009, 0.00175, 0.002))
    assert (log.world_size, log.has_steps) == (8, False)


def test_a_summary_is_read_amid_time_stamps_and_later_output(read):
    stamped = "".join(f"10:00:0{n} {each}" for n, each in enumerate(SUMMARY.splitlines(keepends=True)))
    assert read(stamped) == read(SUMMARY) == read(SUMMARY + "run ended.\n16 GB were free\nbye\n")


def test_a_garbled_name_in_a_summary_is_pointed_out(read):
    with pytest.warns(UserWarning, match="line 5 is no operation's name, .* count as all_reduce"):
        read(SUMMARY.replace("_barrier", "_barrierstep 5: loss 2.0"))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("step 1 loss 2.0", "run.log holds no communication.*comms_logger"),
        (SUMMARY.splitlines()[0], "no summary table.*comms_logger"),
        (SUMMARY.replace(" 30 ", " many "), "line 4"),
        (SUMMARY.replace("16.0 MB             10", "16,0 MB             10"), "line 3: .* decimal points"),
        (SUMMARY.replace("barrier\n", "barrier") + "done\n", "line 5"),
        (training().encode("utf-16"), "UTF-16.*save it as UTF-8"),
        ("x\n" + line("reduce", "__import__('os') B"), "line 2"),
        (training() + "x" * 2**21, "a line of over"),
        (gzip.compress(training().encode())[:-20], "damaged gzip"),
    ],
    ids=range(9),
)
def test_bad_input_names_its_cause(read, text, named):
    with pytest.raises(InputError, match=named):
        read(text)
