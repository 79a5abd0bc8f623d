"""Write a copy of a Hugging Face checkpoint in which each expert is in the slot that a map gives it.

The router's rows move with their experts, so the model's output stays the same.

Examples:
    shardsweep permute checkpoint=Qwen3-30B-A3B map=best/expert_map.json to=placed  # needs a checkpoint
"""

from dataclasses import dataclass
from pathlib import Path

from simlib.spec.errors import InputError
from sweep.config.keys import CommandKeys


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "permute"

    checkpoint: Path
    """A folder with config.json and safetensors files. It is only read."""
    map: Path
    """The expert_map.json of a search or an export, or a map from place with redundant=0."""
    to: Path
    """The new checkpoint's folder, which must not exist yet."""

    def check(self) -> None:
        if self.output_dir is not None:
            raise InputError("permute writes only the folder that to= names: leave out output_dir")
        if self.to.exists() or self.to.is_symlink():
            raise InputError(f"to={self.to} exists, and permute replaces nothing: name a new folder")
        if self.to.resolve().is_relative_to(self.checkpoint.resolve()):
            raise InputError(f"to={self.to} is inside the checkpoint: name a folder outside it")
        super().check()
