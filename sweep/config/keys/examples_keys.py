"""Copy the small files that the docs and each command's examples use, to ./examples or to output_dir.

A file that is there already stays as it is.

Examples:
    shardsweep examples
"""

from dataclasses import dataclass

from sweep.config.keys import CommandKeys


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "examples"
