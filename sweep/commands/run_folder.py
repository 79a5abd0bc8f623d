"""A run's folder, and the one guard against overwriting.

A command may replace only files that it wrote itself in an earlier run, and never a file that it reads.
"""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import Any

from simlib.formats.text import read_text
from simlib.spec.errors import InputError
from sweep.config.keys import CommandKeys
from sweep.config.presets import CALIBRATED_HEADER, GROUPS
from sweep.config.request import Request
from sweep.files import remove_dead_drafts, write_text

TIDIED_FOLDERS = 3
OWNER_FILE = ".shardsweep"
"""Its first line names the command whose folder this is, and the others the patterns that it has written."""


def run_folder(
    keys: CommandKeys, inputs: Iterable[Path] = (), outputs: Iterable[str] = (), is_grid: bool = False
) -> Path:
    """Make ``output_dir``, or else a new folder under outputs/, and mark it as this command's.

    ``inputs`` and ``outputs`` are the files that it reads and the patterns that it writes, beyond those that
    its keys name.
    """
    outputs = list(outputs)
    refuse_to_overwrite(keys, inputs, outputs, is_grid)
    name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{_owner(keys, False)}_{token_hex(2)}"
    folder = keys.output_dir or Path("outputs", name).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}; choose another output_dir") from None
    claimed = _claimed(folder, owner := _owner(keys, is_grid))
    if (patterns := list(dict.fromkeys([*claimed, *keys.outputs(), *outputs]))) != claimed:
        write_text(folder / OWNER_FILE, "\n".join([owner, *patterns, ""]))
    _tidy(folder)
    return folder


def launch_folder(requests: Sequence[Request[Any]], is_grid: bool = False) -> Path:
    """Return the ``run_folder`` of a command that ends with the files that launch one of these jobs."""
    from simlib.formats.launch.targets import targets  # one layout does without the trainers' imports

    trainers = {request.job.framework.launch.trainer for request in requests}
    outputs = [name for trainer, target in targets().items() if trainer in trainers for name in target.files]
    inputs = (path for request in requests for path in request.inputs())  # listed only with an output_dir
    return run_folder(requests[0].keys, inputs, outputs, is_grid)


def refuse_to_overwrite(
    keys: CommandKeys, inputs: Iterable[Path] = (), outputs: Iterable[str] = (), is_grid: bool = False
) -> None:
    """Raise ``InputError`` if a command could replace one of its inputs, or a file that is not its own."""
    if (folder := keys.output_dir) is None:
        return
    read = {path.resolve() for path in {*keys.inputs(), *inputs}}
    if folder.resolve() in read:
        raise InputError(f"output_dir={folder} could overwrite the input in it: choose another")
    found = existing(folder, [*keys.outputs(), *outputs], is_grid)
    for path in found:
        if {path.resolve(), path.resolve().parent} & read:
            raise InputError(f"output_dir={folder} could overwrite the input {path.name}: choose another")
    # The mark is read last, since another worker of a study may have begun meanwhile, and writes it first.
    is_claimed = _matcher(_claimed(folder, owner := _owner(keys, is_grid)), is_grid)
    for path in found:
        if not is_claimed(path.relative_to(folder).as_posix()) or _is_users_preset(path, folder):
            raise InputError(
                f"{folder} holds {path.relative_to(folder)}, which `shardsweep {owner}` did not write, going "
                f"by the hidden file {OWNER_FILE}, and could replace: choose another output_dir"
            )


def existing(folder: Path, patterns: Sequence[str], is_grid: bool = False) -> list[Path]:
    """Return the files in a folder that match any pattern, and for a grid also in its points' folders."""
    matches = _matcher(patterns)
    inner = dict.fromkeys(pattern.partition("/")[0] for pattern in patterns if "/" in pattern)
    entries = sorted(folder.glob("*"))
    paths = [*entries, *(path for name in inner for path in _files_under(folder / name))]
    found = [path for path in paths if matches(path.relative_to(folder).as_posix())]
    points = (entry for entry in entries if is_grid and entry.name.isdigit())
    return found + [path for point in points for path in existing(point, patterns)]


def _matcher(patterns: Sequence[str], is_grid: bool = False) -> Callable[[str], object]:
    """Return a test of whether a name within a folder, or within a grid's point, matches any pattern.

    A ``*`` matches at any depth. Letter case is ignored, as it is by some file systems.
    """
    any_pattern = "|".join(map(fnmatch.translate, patterns)) or "(?!)"
    return re.compile(r"(?:\d+/)?" * is_grid + f"(?:{any_pattern})", re.IGNORECASE).match


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in sorted(names))


def _owner(keys: CommandKeys, is_grid: bool) -> str:
    return keys.primary.partition("_")[0] + " -m" * is_grid


def _claimed(folder: Path, owner: str) -> list[str]:
    """Return the patterns that a command has written here before. Release 0.1.0 listed none."""
    lines = read_text(folder / OWNER_FILE).splitlines() if (folder / OWNER_FILE).is_file() else []
    return (lines[1:] or ["*"]) if lines[:1] == [owner] else []


def _is_users_preset(path: Path, folder: Path) -> bool:
    """Users keep presets of their own beside the calibrated ones, which start with a known comment."""
    is_preset = path.relative_to(folder).parent.as_posix() in GROUPS
    return is_preset and not path.read_bytes().startswith(f"# {CALIBRATED_HEADER}".encode())


def _tidy(folder: Path) -> None:
    """Remove the temporary files of killed commands from this folder, and from the latest under outputs/."""
    latest = sorted(Path("outputs").glob("20*_*"))[-TIDIED_FOLDERS:]
    remove_dead_drafts(Path("outputs").glob(".*.tmp*"))
    remove_dead_drafts(folder.glob("[0-9]*/**/.*.tmp"))  # a grid's points
    for each in {folder, *latest}:
        remove_dead_drafts(
            path for depth in ("", "[a-z]*/", "[a-z]*/*/") for path in each.glob(f"{depth}.*.tmp")
        )
