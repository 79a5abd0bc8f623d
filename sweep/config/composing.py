"""The calls into Hydra and OmegaConf that merge presets. Importing those is slow."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simlib.spec.errors import InputError
from sweep.config.grammar import literal
from sweep.config.presets import EXAMPLES, FORMAT_VERSION, GROUPS, Composed, own_files, preset_files
from sweep.config.tree import Tree, flatten
from sweep.config.yaml_file import read_yaml

_SWEPT = "sweeper.params."

OmegaConf.register_new_resolver("half", lambda count: max(1, int(count) // 2), replace=True)


@contextmanager
def hydra_session() -> Iterator[None]:
    """Give Hydra our presets, unless a multirun has already done so, and put its errors in one line."""
    try:
        if GlobalHydra.instance().is_initialized():
            yield
        else:
            with hydra.initialize_config_module("sweep.conf", version_base="1.3"):
                yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = str(error).split("Config search path")[0] or str(error.__cause__)
        raise InputError(" ".join(cause.split())) from None


def search_path(config_dirs: tuple[Path, ...]) -> str:
    """Return the override that adds the user's folders to Hydra's."""
    return f"hydra.searchpath={literal([f'file://{folder}' for folder in config_dirs])}"


def choice(group: str, name: str) -> str:
    """Return the override that chooses a preset. An experiment sets top-level keys, with no header too."""
    return f"{group}{'@_global_' * (group == 'experiment')}={literal(name)}"


def composed_by_hydra(
    primary: str, chosen: tuple[tuple[str, str], ...], config_dirs: tuple[Path, ...]
) -> Composed:
    """Return a command's primary file under the chosen presets."""
    own = _checked_files(
        [path for path, is_read in own_files(dict(chosen), config_dirs).items() if is_read], config_dirs
    )
    overrides = [choice(group, name) for group, name in chosen]
    if config_dirs:
        overrides.append(search_path(config_dirs))
    with hydra_session():
        try:
            config = hydra.compose(primary, overrides, return_hydra_config=True)
        except (ValueError, AssertionError, AttributeError) as error:  # Hydra's, for a malformed section
            cause = str(error).partition("\n")[0] if isinstance(error, ValueError) else ""
            mend = cause or "the file's `defaults` list or `hydra` section is empty or malformed"
            raise InputError(f"{' '.join(overrides)}: {mend}") from None
        except RecursionError:
            raise InputError(f"{' '.join(overrides)}: a `defaults` list leads back to itself") from None
    tree = cast(Tree, OmegaConf.to_container(config))
    for group in GROUPS & tree.keys():
        if not isinstance(tree[group], dict):
            mend = f"to choose a preset, write `defaults: [override /{group}: {tree[group]}]`"
            raise InputError(f"{group} should hold keys; {mend}")
    settings = tree.pop("hydra")
    choices = {key.partition("@")[0]: name for key, name in settings["runtime"]["choices"].items()}
    for group in GROUPS & tree.keys():
        if (version := tree[group].pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            file = preset_files(group, config_dirs).get(choices.get(group, "")) or group
            mend = "upgrade shardsweep, or calibrate again"
            raise InputError(f"{file}: format_version is {version!r:.20}, not {FORMAT_VERSION}; {mend}")
    swept = {key: value for key, value in flatten(settings).items() if key.startswith(_SWEPT)}
    return Composed(
        tree,
        {group: name for group, name in choices.items() if group in GROUPS and name},
        {key.removeprefix(_SWEPT): str(values) for key, values in swept.items()},
        own,
        choices["hydra/launcher"],
    )


def _checked_files(paths: list[Path], config_dirs: tuple[Path, ...]) -> list[Path]:
    """Read and return these files, and the user's others that they name. Hydra sets no limits on them."""
    others = [path for folder in config_dirs for path in folder.glob("*/*.yaml") if path not in paths]
    for path in paths:
        named = re.findall(r"[\w.-]+", repr(read_yaml(path).get("defaults")))
        paths += [other for other in others if other not in paths and {other.stem, other.name} & {*named}]
    return paths


OmegaConf.register_new_resolver("example", lambda name: str(EXAMPLES / name), replace=True)


def interpolated(tree: Tree) -> Tree:
    try:
        return cast(Tree, OmegaConf.to_container(OmegaConf.create(tree), resolve=True))
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
