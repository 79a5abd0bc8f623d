"""Recorded expert loads, from any of the forms in which users have them.

- ``.pt``, ``.npy`` or nested JSON lists: [layer, expert]. With ``axes=``, also [step, layer, expert], or
  [layer, device, slot] with or without steps in front, recorded with the experts in order and no copies.
- A CSV matrix, with a row for each layer; or a header ``expert_0,expert_1,...`` with optional ``layer`` and
  ``step``; or lines of ``layer_id,expert_id,count``. Steps add up, and a row or column of totals is refused.
- JSON as ``{"<layer>": [counts]}`` or ``{"<layer>": {"<expert>": count}}``, also under a wrapper key. Shares
  do as well as counts.
- SGLang's ``stat`` dump, or every rank's ``per_pass`` or ``per_token`` dump under one placement.
- A ``.jsonl`` with ``{"layer": 0, "topk_ids": [3, 7]}`` for each token, which needs ``experts=``.
- Megatron's ``tokens_per_expert`` folder, with every rank's file. Multi-token-prediction layers are left out,
  and vpp above 1 is refused, since a rank's chunks share layer numbers.

The files of ranks add up to one window: SGLang's, Megatron's, and tables with ``rank0``, ``rank1`` and so on
in their names. Any other file is a window of its own. A recording that looks partial gets a warning.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simlib.formats.experts import loads_table, megatron_counts, routes
from simlib.formats.experts.counts import (
    Counts,
    Hints,
    Loads,
    check_size,
    from_array,
    read_each,
)
from simlib.formats.experts.loads_tree import counts_of
from simlib.formats.experts.tensors import TORCH_SUFFIXES, read_npy, read_torch
from simlib.formats.files import check_file
from simlib.formats.limits import LOG_BYTES
from simlib.formats.text import read_json
from simlib.spec.errors import InputError

READERS: dict[tuple[str, ...], Callable[[Path, Hints], Counts]] = {
    (".csv", ".tsv", ".txt"): lambda path, _: loads_table.read_counts(path),
    (".json",): lambda path, hints: counts_of(read_json(path, LOG_BYTES), path, hints),
    (".npy",): lambda path, hints: from_array(read_npy(path), str(path), hints),
    TORCH_SUFFIXES: lambda path, hints: counts_of(read_torch(path), path, hints),
    (".jsonl",): lambda path, _: routes.read_counts(path),
}
"""By a file's suffix. Megatron's logs are not among them, since no one of their files makes sense alone."""
MAX_FILES = 2**15
MAX_SUM_RATIO = 1.5
"""Every token passes every layer, and the layers' sums in SGLang's public dumps differ by under 0.05%."""


@dataclass(frozen=True)
class Window:
    """One recording, ``[layer, expert]``. A layer that is dense, or that the file skips, is all zero."""

    source: str
    loads: Loads


def read_windows(paths: Sequence[Path], hints: Hints) -> list[Window]:
    """Return a window for each file, except that ranks' files add up to one: in each folder, and outside."""
    windows = []
    for files in [[path for path in paths if not path.is_dir()], *map(_files_in, filter(Path.is_dir, paths))]:
        is_log = {
            path: _suffix(path) == megatron_counts.SUFFIX and not routes.recognises(path) for path in files
        }
        logs, others = [path for path in files if is_log[path]], [path for path in files if not is_log[path]]
        read = read_each(others, lambda path: _read_file(path, hints)).items()
        recordings = [(str(path), counts) for path, counts in read if counts.rank is None]
        if parts := [(path, counts) for path, counts in read if counts.rank is not None]:
            recordings.append(_add_ranks(parts))
        if logs:
            recordings.append((str(logs[0].parent), megatron_counts.read_counts(logs, hints.megatron)))
        windows += [_window(source, counts, hints.experts) for source, counts in recordings]
    return windows


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _suffixes() -> list[str]:
    return [suffix for suffixes in READERS for suffix in suffixes]


def _files_in(folder: Path) -> list[Path]:
    if (folder / megatron_counts.FOLDER).is_dir():
        folder /= megatron_counts.FOLDER
    known = _suffixes()
    files = sorted(path for path in folder.iterdir() if _suffix(path) in known and path.name[0] != ".")
    if not files:
        raise InputError(f"{folder} holds no loads: their files end in {', '.join(known)}")
    if len(files) > MAX_FILES:
        raise InputError(f"{folder} holds over {MAX_FILES:,} files of loads: keep one recording in it")
    return files


def _read_file(path: Path, hints: Hints) -> Counts:
    check_file(path)
    for suffixes, read in READERS.items():
        if (_suffix(path) or ".txt") in suffixes:
            return read(path, hints)
    raise InputError(
        f"{path}: this kind of file is not read; export the loads as one of {', '.join(_suffixes())}"
    )


def _add_ranks(parts: list[tuple[Path, Counts]]) -> tuple[str, Counts]:
    source = str(parts[0][0]) + (f" and {len(parts) - 1} more" if len(parts) > 1 else "")
    total = np.zeros(np.max([counts.loads.shape for _, counts in parts], axis=0))
    for path, counts in parts:
        if counts.loads.shape != total.shape and not counts.is_sparse:
            raise InputError(
                f"{path} has other layers or experts than the other ranks: give one model's files"
            )
        total[: len(counts.loads), : counts.loads.shape[1]] += counts.loads
    ranks = {counts.rank for _, counts in parts}
    if len(ranks) == 1 or ranks != set(range(len(ranks))):
        missing = min(set(range(len(ranks) + 1)) - ranks)
        warnings.warn(
            f"{source} looks partial: each rank writes a file, and there is none from rank {missing}; "
            "name them all, or their folder",
            stacklevel=1,
        )
    return source, Counts(total, is_sparse=any(counts.is_sparse for _, counts in parts))


def _window(source: str, counts: Counts, experts: int | None) -> Window:
    loads, found = counts.loads, counts.loads.shape[1]
    if experts is None and counts.is_sparse:
        warnings.warn(
            f"{source} leaves out unused experts: {found} are assumed; set experts=... if there are more",
            stacklevel=1,
        )
    elif experts is not None and experts != found:
        if experts < found or not counts.is_sparse:
            raise InputError(f"{source} has {found} experts, not {experts}: give the loads of this model")
        check_size(len(loads), experts, source)
        loads = np.pad(loads, [(0, 0), (0, experts - found)])
    if not loads.any():
        raise InputError(f"{source} holds only zeros: record again, under traffic")
    if symptom := _partial_symptom(loads):
        warnings.warn(f"{source} looks partial: {symptom}; was it summed over all ranks?", stacklevel=1)
    return Window(source, loads)


def _partial_symptom(loads: Loads) -> str | None:
    used, sums = np.flatnonzero(loads.any(axis=0)), loads.sum(axis=1)
    if 2 * (used[-1] - used[0] + 1) <= loads.shape[1]:
        return f"only experts {used[0]} to {used[-1]} of {loads.shape[1]} have any load"
    least, most = np.where(sums > 0, sums, np.inf).argmin(), sums.argmax()
    if sums[most] > MAX_SUM_RATIO * sums[least]:
        return f"layer {least} sums to {sums[least]:g} and layer {most} to {sums[most]:g}"
    return None
