"""Predict the step time and memory of one layout. With -m, rank a grid of them.

Examples:
    shardsweep simulate model=llama3_8b devices=16 parallelism.tp=4 parallelism.pp=2 parallelism.zero=1
    shardsweep simulate -m devices=16 parallelism.tp=4,8 hardware=a100,h100
"""

from dataclasses import dataclass

from sweep.config.keys import LAYOUT_FILES, RANKING_FILES, JobKeys


@dataclass(frozen=True, kw_only=True)
class Keys(JobKeys):
    has_grid = True
    writes = (*LAYOUT_FILES, "pipeline.png", "pipeline.trace.json", *RANKING_FILES)
