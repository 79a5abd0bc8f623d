"""Reading a user's YAML, within limits."""

from pathlib import Path
from typing import cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simlib.spec.errors import InputError
from sweep.config.tree import Tree

MAX_BYTES = 2**20
MAX_DEPTH = 16
MAX_ALIASES = 16


def read_yaml(path: Path) -> Tree:
    """Return a file's keys and values, or name the line that is at fault."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: a config file may hold at most {MAX_BYTES} bytes")
    try:
        _check_shape(path, content)
        config = OmegaConf.create(content.decode("utf-8-sig"))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}; mend the YAML there") from None
    except (yaml.YAMLError, UnicodeDecodeError):
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except InputError:
        raise
    except (OmegaConfBaseException, RecursionError, ValueError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    assert isinstance(config, DictConfig)
    return cast(Tree, OmegaConf.to_container(config))


def _check_shape(path: Path, content: bytes) -> None:
    """Refuse what is no mapping, or would take very long to expand, before anything is built."""
    depth = aliases = 0
    for event in yaml.parse(content):
        if depth == 0 and isinstance(event, yaml.ScalarEvent | yaml.SequenceStartEvent):
            raise InputError(f"{path} should hold lines of `key: value`")
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            raise InputError(f"{path}: a config file may have {MAX_DEPTH} levels and {MAX_ALIASES} aliases")
