"""Recorded expert loads, from any of the forms in which users have them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simlib.formats.experts import loads_table, megatron_counts
from simlib.formats.experts.counts import MAX_JSON_BYTES, Axes, Counts, Loads, check_size, from_array
from simlib.formats.experts.loads_tree import counts_of
from simlib.formats.experts.megatron_counts import RunLayout
from simlib.formats.experts.tensors import TORCH_SUFFIXES, read_npy, read_torch
from simlib.formats.text import read_json
from simlib.spec.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TABLE_SUFFIXES, ".json", ".jsonl", ".npy", *TORCH_SUFFIXES)
MAX_SUM_RATIO = 1.5
"""Every token passes every layer, and the layers' sums in SGLang's public dumps differ by under 0.05%."""


@dataclass(frozen=True)
class Window:
    """One recording, ``[layer, expert]``. A layer that is dense, or that the file skips, is all zero."""

    source: str
    loads: Loads


def read_loads(
    path: Path, *, experts: int | None = None, axes: Axes | None = None, megatron: RunLayout | None = None
) -> Loads:
    """Return the ``[layer, expert]`` loads of a file, or of a folder with a file from each rank.

    ``experts`` is the model's number, which forms that leave out unused experts cannot tell.
    """
    first, *others = read_windows([path], experts=experts, axes=axes, megatron=megatron)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} recordings: name one file")
    return first.loads


def read_windows(
    paths: Sequence[Path],
    *,
    experts: int | None = None,
    axes: Axes | None = None,
    megatron: RunLayout | None = None,
) -> list[Window]:
    """Return a window for each file, except that ranks' files add up to one: in each folder, and outside."""
    windows = []
    for files in [[path for path in paths if not path.is_dir()], *map(_files_in, filter(Path.is_dir, paths))]:
        logs = [path for path in files if path.suffix.lower() == ".jsonl"]
        read = [(path, _read_file(path, axes)) for path in files if path not in logs]
        recordings = [(str(path), counts) for path, counts in read if counts.rank is None]
        if parts := [(path, counts) for path, counts in read if counts.rank is not None]:
            recordings.append(_add_ranks(parts))
        if logs:
            recordings.append(
                (str(logs[0].parent), megatron_counts.read_counts(logs, megatron or RunLayout()))
            )
        windows += [_window(source, counts, experts) for source, counts in recordings]
    return windows


def _files_in(folder: Path) -> list[Path]:
    if (folder / megatron_counts.FOLDER).is_dir():
        folder /= megatron_counts.FOLDER
    files = sorted(p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
    if not files:
        raise InputError(f"{folder} holds no loads: their files end in {', '.join(SUFFIXES)}")
    return files


def _read_file(path: Path, axes: Axes | None) -> Counts:
    suffix = path.suffix.lower()
    if suffix in TORCH_SUFFIXES:
        return counts_of(read_torch(path), path, axes)
    if suffix == ".json":
        return counts_of(read_json(path, MAX_JSON_BYTES), path, axes)
    if suffix == ".npy":
        return from_array(read_npy(path), str(path), axes)
    if suffix in TABLE_SUFFIXES or not suffix or not path.exists():
        return loads_table.read_counts(path)
    raise InputError(f"{path}: save the loads in a file that ends in one of {', '.join(SUFFIXES)}")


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
