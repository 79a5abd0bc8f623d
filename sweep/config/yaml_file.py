"""A user's YAML, read as Hydra reads it: 1e3 is a number, and a key may not come twice."""

from pathlib import Path
from typing import cast

from omegaconf import OmegaConf
from omegaconf._utils import get_yaml_loader
from omegaconf.errors import OmegaConfBaseException

from simlib.formats import text
from simlib.spec.errors import InputError
from sweep.config.tree import Tree


def read_yaml(path: Path) -> Tree:
    """Return a file's keys and values, or name the line that is at fault."""
    tree = text.read_yaml(path, get_yaml_loader())
    try:
        return cast(Tree, OmegaConf.to_container(OmegaConf.create(tree)))
    except (OmegaConfBaseException, RecursionError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
