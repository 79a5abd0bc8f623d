"""Find the smallest cluster that a job fits, or that ends it in time; or the longest sequence that fits.

Examples:
    shardsweep size model=llama3_8b hardware=a100_40gb train.global_batch=64 parallelism.offload=none
    shardsweep size hardware=h100 train.global_batch=64 tokens=1e11 days=10 price_per_device_hour=2
    shardsweep size hardware=h100 devices=4 train.global_batch=4 longest=seq_len parallelism.offload=none
"""

from dataclasses import dataclass
from typing import Literal

from simlib.spec.errors import InputError
from simlib.spec.fields import Positive
from sweep.config.keys import RESULT_FILE, Devices, JobKeys
from sweep.config.keys.search_keys import SearchSettings


@dataclass(frozen=True, kw_only=True)
class Keys(JobKeys):
    primary = "size"
    takes_choices = takes_batches = True
    writes = (RESULT_FILE, "job.yaml", "launch.sh", "sizing.csv", "sizing.png", "recommended/*")

    days: Positive | None = None
    """The deadline for tokens=. Without it, the answer is the smallest cluster that the job fits."""
    longest: Literal["seq_len"] | None = None
    """Find the longest sequence that fits on devices=, in place of a cluster."""
    most_devices: Devices | None = None
    """The largest cluster to try; by default four times the least that could do, and 64 nodes more."""
    search: SearchSettings

    @property
    def goal(self) -> str:
        """What is asked of a cluster, as the end of a sentence."""
        return f"ends in {self.days:g} days" if self.days else "fits"

    def check(self) -> None:
        if self.days and self.tokens is None:
            raise InputError("days= needs the length of the run: add, say, tokens=15e12")
        if self.days and self.longest:
            raise InputError("days= and longest= are two questions: ask one at a time")
        super().check()
