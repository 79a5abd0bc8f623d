"""Write a layout as another tool's input. What the target cannot express is refused, with the reason.

job=FOLDER takes the best layout of the search that wrote that folder.

Examples:
    shardsweep export to=megatron model=llama3_70b devices=64 parallelism.tp=8 parallelism.pp=4
    shardsweep export to=torchtitan model=llama3_8b devices=16 parallelism=fsdp
    shardsweep export to=astra devices=4 parallelism.tp=4 parallelism.zero=1 train.global_batch=2
"""

from dataclasses import dataclass

from sweep.config.keys import LAYOUT_FILES, JobKeys


@dataclass(frozen=True, kw_only=True)
class Keys(JobKeys):
    primary = "export"
    writes = LAYOUT_FILES  # and the target's own, which are checked once they are known

    to: str | None
    """megatron, mindspeed, torchtitan, transformers, deepspeed or astra; by default the job's framework."""
