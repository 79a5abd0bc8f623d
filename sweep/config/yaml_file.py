"""A user's YAML, read as Hydra reads it: 1e3 is a number, and a key may not come twice."""

from pathlib import Path
from typing import cast

from simlib.formats import text
from simlib.spec.errors import InputError
from sweep.config.tree import Tree


def read_yaml(path: Path) -> Tree:
    """Return a file's keys and values, or name the line that is at fault."""
    from omegaconf import OmegaConf  # slow to import
    from omegaconf.errors import OmegaConfBaseException

    def load(content: str) -> Tree:
        try:
            return cast(Tree, OmegaConf.to_container(OmegaConf.create(content)))
        except (OmegaConfBaseException, RecursionError) as error:
            raise InputError(f"{path}: {str(error).splitlines()[0]}") from None

    return text.read_yaml(path, load)
