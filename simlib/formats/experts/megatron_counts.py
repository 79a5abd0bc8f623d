"""The logs of Megatron-LM's ``--save-tokens-per-expert-interval``: a ``rank<r>.jsonl`` from each rank."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simlib.formats.experts.counts import (
    MAX_LAYERS,
    Counts,
    Loads,
    RunLayout,
    check_size,
    checked,
    from_rows,
    read_each,
)
from simlib.formats.limits import LOG_BYTES
from simlib.formats.lines import counted_lines
from simlib.formats.text import parse_json, read_text, whole_number
from simlib.spec.errors import InputError

FOLDER = "tokens_per_expert"
SUFFIX = ".jsonl"
MAX_LINES = 2**18


def read_counts(paths: Sequence[Path], run: RunLayout | None) -> Counts:
    """Put each rank's own experts and own layers in their place in the model.

    Megatron numbers the ranks of expert layers in the order etp, ep, data parallel, pp. The ranks of one
    etp group see the same tokens. A stage is taken to end with its last MoE layer.
    """
    folder, run = paths[0].parent, run or RunLayout()
    if run.vpp > 1:
        raise InputError(
            f"megatron.vpp={run.vpp}: a rank's virtual chunks share layer numbers in {folder}, "
            "so they cannot be told apart; record a few steps with vpp=1"
        )
    if run.ep is None or run.pp is None:
        raise InputError(
            f"{folder} holds Megatron's logs, which need the run's layout: "
            "give megatron.ep=... megatron.pp=..., and megatron.etp=... if it was above 1. "
            "In a job, these keys are routing.megatron.ep and so on"
        )
    files = {_rank(path): path for path in paths}
    devices, copy = max(files) + 1, run.ep * run.etp * run.pp
    if devices % copy:
        raise InputError(
            f"{folder} ends at rank {devices - 1}, but megatron.ep × etp × pp = {copy} must divide the "
            "ranks: mend these keys, or gather the files of every node"
        )
    per_stage = devices // run.pp
    read = read_each(paths, _read_rank)
    logs = {rank: read[path].loads for rank, path in sorted(files.items())}
    first = min(files) // per_stage * per_stage  # a stage of dense layers writes nothing
    if (missing := next((rank for rank in range(first, devices) if rank not in logs), None)) is not None:
        raise InputError(f"{folder} lacks rank{missing}.jsonl: gather the files of every node")
    if first:
        warnings.warn(
            f"{folder} looks partial, unless ranks 0 to {first - 1} held dense layers", stacklevel=1
        )
    _check_etp(logs, first, run.etp, folder)

    width = logs[first].shape[1]
    check_size(sum(len(logs[rank]) for rank in range(first, devices, per_stage)), width * run.ep, str(folder))
    stages = []
    for start in range(first, devices, per_stage):
        stage = np.zeros((len(logs[start]), run.ep, width))
        for rank in range(start, start + per_stage, run.etp):
            if logs[rank].shape != (len(stage), width):
                raise InputError(
                    f"{files[rank]} has other layers or experts than {files[start].name}: check megatron.pp"
                )
            stage[:, rank // run.etp % run.ep] += logs[rank]
        stages.append(stage.reshape(len(stage), -1))
    return Counts(np.concatenate(stages))


def _rank(path: Path) -> int:
    found = re.fullmatch(r"rank(\d{1,9})\.jsonl(\.gz)?", path.name, re.IGNORECASE)
    if not found:
        raise InputError(f"{path}: Megatron's logs are told apart by name, so call it rank<number>.jsonl")
    return int(found[1])


def _check_etp(logs: dict[int, Loads], first: int, etp: int, folder: Path) -> None:
    """Compare the given etp with the number of neighbouring ranks that logged the same counts."""
    alike = next((rank for rank in logs if not np.array_equal(logs[rank], logs[first])), None)
    if alike is not None and alike - first != etp:
        warnings.warn(
            f"{folder}: the counts suggest megatron.etp={alike - first}, not {etp}, since the ranks of "
            "one group log the same",
            stacklevel=1,
        )


def _read_rank(path: Path) -> Counts:
    """Return ``[local layer, local expert]``, summed over iterations and micro-batches."""
    width, has_mtp = 0, False
    sums: defaultdict[int, Loads] = defaultdict(lambda: np.zeros(width))
    for number, line in counted_lines(path, [read_text(path, LOG_BYTES)], MAX_LINES):
        where, entry = f"{path}, line {number}", parse_json(path, line, number)
        if not isinstance(entry, dict):
            raise InputError(f"{where} is no JSON object: remove the line")
        if entry.get("block") == "mtp":
            has_mtp = True
            continue
        counts = checked(entry.get("tpe"), f"{where}, tpe")
        width = width or counts.shape[-1] if counts.ndim else 0
        if counts.shape[1:] != (width,):
            raise InputError(f"{where}: tpe should hold a row of {width} counts for each micro-batch")
        sums[whole_number(entry.get("layer"), f"{where}, layer", 0, MAX_LAYERS - 1)] += counts.sum(axis=0)
    if has_mtp:
        warnings.warn(f"{path.parent}: multi-token-prediction layers are left out", stacklevel=1)
    return from_rows(sums, path)
