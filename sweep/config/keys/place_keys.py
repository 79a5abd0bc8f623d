"""Place a model's experts on devices so that the busiest has least to do, and write the servers' maps.

Examples:
    shardsweep place loads=examples/place/loads.csv devices=8 redundant=8 output_dir=placed
    shardsweep place map=placed/experts.ascend.json loads=examples/place/loads.csv
"""

import glob
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.formats.experts.counts import MAX_EXPERTS, MAX_LAYERS, Axes, RunLayout
from simlib.spec.errors import InputError
from simlib.spec.fields import CountOrZero
from sweep.config.keys import RESULT_FILE, CommandKeys

MAX_SLOTS = 2**14
SlotCount = Annotated[int, Ge(1), Le(MAX_SLOTS)]


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "place"
    writes = (RESULT_FILE, "NAME.png", "NAME.ascend.json", "NAME.sglang.json", "NAME.ascend_placement.json")

    loads: tuple[Path, ...] = ()
    """Recorded counts (.pt, .npy, CSV or JSON), or a folder with a file from each rank. A list is placed
    for all at once."""
    map: Path | None = None
    """A vLLM-Ascend or SGLang map to check and to score on loads=, in place of making one."""
    name: str = "experts"
    """The stem of the files."""
    devices: SlotCount | None = None
    """The expert-parallel size."""
    nodes: SlotCount = 1
    """The nodes that hold the devices."""
    groups: SlotCount = 1
    """The router's groups of consecutive experts."""
    redundant: Annotated[int, Ge(0), Le(MAX_SLOTS)] | None = None
    """Further slots in each layer, for copies; by default none, or the map's."""
    policy: Literal["default", "eplb", "contiguous"] = "default"
    """eplb is DeepSeek's, which may put two copies on one device."""
    constraint: Literal["hierarchical", "global"] | None = None
    """hierarchical keeps each group on one node, and is the default where nodes divides groups."""
    server: Literal["vllm_ascend", "sglang"] | None = None
    """Whose way of choosing among an expert's copies to place for and score by: vLLM-Ascend 0.23's or
    SGLang's. Without it copies share evenly, as in vLLM-Ascend 0.35."""
    seed: CountOrZero = 0
    """The same seed gives the same placement."""
    experts: Annotated[int, Ge(1), Le(MAX_EXPERTS)] | None = None
    """The model's count, for files that leave out unused experts."""
    first_layer: Annotated[int, Ge(0), Le(MAX_LAYERS)] | None = None
    """The model's number of its first MoE layer: 3 for DeepSeek-V3."""
    axes: Axes | None = None
    """The axes of an array that has more than two."""
    megatron: RunLayout | None = None
    """The layout of the run that wrote Megatron's logs."""

    def check(self) -> None:
        if not (self.loads or self.map):
            raise InputError("give loads=FILE to place experts, or map=FILE to check a map")
        if not re.fullmatch(r"[^/\\\x00-\x1f]{1,100}", self.name):
            raise InputError(
                f"name={self.name:.100}: give up to 100 characters and no slash; output_dir= sets the folder"
            )
        super().check()

    def outputs(self) -> tuple[str, ...]:
        patterns = self.writes[:2] if self.map else self.writes
        return tuple(pattern.replace("NAME", glob.escape(self.name)) for pattern in patterns)
