from pathlib import Path

import pytest

from simlib.formats.measured.kernels import CollectiveCall
from simlib.formats.traces.aicb_writer import HEADER
from simlib.graph.log import CommLog, Entry, LoggedCall, LoggedGroup, Stretch, Timing
from simlib.spec.operations import Collective
from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.calls import run_log_samples


def test_samples_are_the_steps_whole_buffers_on_their_own_nodes():
    warm_up = LoggedCall("all_reduce", 8, "all_reduce")
    shard = LoggedCall("all_gather", 100, "all_gather", is_shard=True)
    spread = LoggedCall("all_reduce", 64, "all_reduce", LoggedGroup("dp", 2, 8))
    rooted = LoggedCall("reduce", 64, "reduce")
    log = CommLog(
        stretches=(Stretch((Entry(warm_up),), steps=0), Stretch(tuple(map(Entry, (shard, spread, rooted))))),
        timings=dict.fromkeys((warm_up, shard, spread, rooted), Timing(total_s=9.0, typical_s=0.5)),
    )
    with pytest.warns(UserWarning, match="left out.*: reduce"):
        samples = run_log_samples(Path("run.log"), log, Presets()("a100"), ranks=16, nodes=None)
    assert [(sample.work, sample.time_us) for sample in samples] == [
        (CollectiveCall(Collective("all_gather", 1600), 16, 2), 5e5),
        (CollectiveCall(Collective("all_reduce", 64), 2, 2), 5e5),
    ]


def test_a_deepspeed_log_is_fitted_by_its_median_times(run_cli):
    hardware, lines = Presets()("a100").hardware, []
    for late in (1, 1, 50):
        for shard_mib in (4, 32, 256):
            time_ms = CollectiveCall(Collective("all_gather", 8 * shard_mib << 20), 8).time_us(hardware) / 1e3
            sized = f"time (ms): {2 * late * time_ms:.2f} | msg size: {shard_mib}.0 MB"
            lines.append(f"comm op: all_gather | {sized} | algbw (Gbps): 9.00 | busbw (Gbps): 9.00\n")
    Path("train.log").write_text("".join(lines))
    result = run_cli("calibrate", "logs=[train.log]", "hardware=a100", "world_size=8").result
    assert result["error_before_percent"] == pytest.approx(50, abs=1)
    assert result["error_after_percent"] < 10


def test_a_workload_has_nothing_to_fit(run_cli):
    Path("work.csv").write_text(f"{HEADER}\nall_reduce,dp_group,8,64,,,,,None,,,1\n")
    assert "no logged times" in run_cli("calibrate", "logs=work.csv", "hardware=a100").refusal()
