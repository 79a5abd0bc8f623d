"""Time a recorded log, trace or workload on a cluster.

Examples:
    shardsweep replay trace=examples/replay/zero2.log
    shardsweep replay -m trace=examples/replay/zero2.log hardware=a100,h100 devices=16,64
    shardsweep replay trace=examples/replay/mlp.txt devices=8 passes=3 backend=astra backend.congestion=true
"""

from dataclasses import dataclass
from pathlib import Path

from simlib.spec.fields import Count, CountOrZero, Positive
from simlib.spec.hardware import Hardware
from sweep.config.backends import BackendKeys
from sweep.config.keys import RESULT_FILE, CommandKeys, Devices


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "replay"
    has_grid = True
    writes = (
        *(RESULT_FILE, "ops.csv", "calls.csv", "calls.png", "ranks.csv", "aicb_workload.csv"),
        *("ranking.csv", "ranking.png", "multirun.yaml", "astra-sim/*"),
    )

    trace: Path
    """A DeepSpeed log, AICB's CSV, SimAI's or ASTRA-sim's text workload, a PyTorch profile, or one Chakra
    trace of a set."""
    trace_format: str | None = None
    """deepspeed, deepspeed_summary, nccl, aicb, simai, astra, kineto or chakra; else the content tells."""
    devices: Devices | None = None
    """The cluster to replay on; by default as large as backend.network, or else the trace."""
    world_size: Devices | None = None
    """The ranks of the logged run; by default what the log states or implies, or else devices."""
    startup_calls: CountOrZero | None = None
    """How many calls of a verbose log are start-up; by default inferred."""
    step_calls: Count | None = None
    """How many make a step; by default inferred."""
    running_totals: bool = False
    """Take the differences of a verbose log's times."""
    slow_factor: Positive
    """A call this many times slower than predicted, or than its own median, is pointed out."""
    passes: Count = 1
    """How many times the work runs."""
    groups: Path | None = None
    """The communicator groups of Chakra traces; by default the comm_groups.json beside them."""
    hardware: Hardware
    backend: BackendKeys
