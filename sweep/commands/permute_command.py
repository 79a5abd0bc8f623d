"""``permute``: apply a placement of experts to a checkpoint."""

import shutil
import warnings

from simlib.formats.experts.checkpoint import read_checkpoint, write_checkpoint
from simlib.formats.experts.moe_blocks import plan_permutation
from simlib.formats.experts.permutation import read_permutation
from simlib.spec.errors import InputError
from simlib.spec.result import FORMAT_VERSION
from sweep.config.arguments import Arguments
from sweep.config.keys.permute_keys import Keys
from sweep.config.layers import load_keys
from sweep.files import new_folder
from sweep.report.base import print_json
from sweep.report.terminal import note


def run(arguments: Arguments) -> None:
    keys = load_keys(Keys, arguments)
    permutation, source = read_permutation(keys.map), read_checkpoint(keys.checkpoint)
    plan = plan_permutation(source, permutation)
    free_bytes = shutil.disk_usage(next(folder for folder in keys.to.parents if folder.exists())).free
    if source.size_bytes > free_bytes:
        raise InputError(
            f"to={keys.to} needs {source.size_bytes / 1e9:.3g} GB, and its disk has "
            f"{free_bytes / 1e9:.3g} GB free: choose another disk"
        )
    if left_out := source.other_weights:
        warnings.warn(
            f"left out {left_out[0]} ({len(left_out)} such in all), since other weights and optimizer state "
            "would keep the old order",
            stacklevel=1,
        )
    with new_folder(keys.to) as draft:
        write_checkpoint(source, plan.edits, draft, on_shard=lambda shard: note(f"Writing {shard}"))
    if keys.format == "json":
        print_json(
            {
                "format_version": FORMAT_VERSION,
                "folder": str(keys.to),
                "moved_experts": plan.moved_experts,
                "permuted": plan.permuted,
                "unchanged": plan.unchanged,
                "left_out": left_out,
            }
        )
        return
    note(f"Moved {plan.moved_experts:,} experts in {len(plan.permuted)} MoE layers.")
    if plan.unchanged:
        note(
            f"The map leaves out the prediction layers, which keep their order: {', '.join(plan.unchanged)}."
        )
    note(f"Load {keys.to} in place of the checkpoint, and give the trainer or server no map.")
