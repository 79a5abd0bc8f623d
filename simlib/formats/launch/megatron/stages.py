"""The layers in each virtual stage, from any of the ways in which Megatron and MindSpeed flags give them."""

import re
from typing import Any

from simlib.formats.launch.megatron.args import Flags
from simlib.formats.launch.megatron.flag_names import layout_letters
from simlib.formats.launch.megatron.patterns import hybrid_pattern
from simlib.spec.errors import InputError
from simlib.spec.rules import MAX_VIRTUAL_STAGES

_LAYOUT, _BY_STAGE = "--pipeline-model-parallel-layout", "--pipeline-num-transformer-layers"
_PER_VIRTUAL_STAGE = "--num-layers-per-virtual-pipeline-stage"


def stage_keys(flags: Flags, layers: int, pp: int) -> dict[str, Any]:
    """Return the schedule, vpp and stages, and the layers that are left without MindSpeed's empty ones."""
    is_v = flags.choice("--schedules-method", {True: "dualpipev"}, False)
    if layers % pp and flags.has("--deepspeed"):  # its engine takes stages that differ by a layer
        return {"parallelism.schedule": "1f1b", "parallelism.vpp": 1, "parallelism.stages": "even"}
    layer_counts = _listed(flags, pp) or _derived(flags, layers, pp, is_v)
    if len(layer_counts) % pp or sum(layer_counts) != layers:
        raise InputError(
            f"{flags.path}: its stage flags give {sum(layer_counts)} layers in {len(layer_counts)} "
            f"virtual stages, for --num-layers {layers} on {pp} stages; mend one of them"
        )
    owners = [owner for owner, count in enumerate(layer_counts) for _ in range(count)]
    for index in empty_layers(flags):
        if index >= layers:
            raise flags.error("--noop-layers", f"there are only {layers} layers, counted from 0")
        layer_counts[owners[index]] -= 1
    vpp = len(layer_counts) // pp
    return {
        "model.layers": sum(layer_counts),
        "parallelism.schedule": "dualpipe_v" if is_v else "interleaved" if vpp > 1 else "1f1b",
        "parallelism.vpp": vpp,
        "parallelism.stages": layer_counts if len(set(layer_counts)) > 1 else "even",
    }


def empty_layers(flags: Flags) -> set[int]:
    """Return the numbers of MindSpeed's empty layers, which its other flags also count."""
    return set(_numbers(flags, "--noop-layers"))


def _numbers(flags: Flags, name: str) -> list[int]:
    text = flags.text(name) or ""
    if not re.fullmatch(r"[][{}(), 0-9]*", text) or re.search(r"\d{7}", text):
        raise flags.error(name, "give whole numbers with commas between them")
    return [int(number) for number in re.findall(r"\d+", text)]


def _listed(flags: Flags, pp: int) -> list[int]:
    if (pattern := hybrid_pattern(flags)) and len(pattern.stages) > 1:
        return [len(letters) for letters in pattern.stages]
    if layout := flags.text(_LAYOUT):
        try:
            return [letters.count("t") for letters in layout_letters(layout)]
        except ValueError:
            raise flags.error(
                _LAYOUT, "give virtual stages of E, t, m and L, such as 'Et*3|(tt|)*6tL'"
            ) from None
    if by_stage := _numbers(flags, _BY_STAGE):
        if len(by_stage) % pp:
            raise flags.error(_BY_STAGE, f"give {pp} lists of one length")
        vpp = len(by_stage) // pp
        return [count for chunk in range(vpp) for count in by_stage[chunk::vpp]]
    return _numbers(flags, "--num-layer-list")


def _derived(flags: Flags, layers: int, pp: int, is_v: bool) -> list[int]:
    """Share the layers as Megatron does: evenly, but for the ends that the flags set apart."""
    embedding = flags.has("--account-for-embedding-in-pipeline-split")
    loss = flags.has("--account-for-loss-in-pipeline-split")
    slots = layers + embedding + loss
    vpp = flags.count("--num-virtual-stages-per-pipeline-rank", 2 if is_v else 1)
    vpp = flags.count("--virtual-pipeline-model-parallel-size", vpp)
    if per_virtual_stage := flags.count(_PER_VIRTUAL_STAGE):
        vpp, rest = divmod(slots, pp * per_virtual_stage)
        if rest:
            raise flags.error(
                _PER_VIRTUAL_STAGE, f"{pp} stages of such chunks do not hold {slots} layers evenly"
            )
    if not 0 < pp * vpp <= MAX_VIRTUAL_STAGES:
        raise InputError(
            f"{flags.path}: {pp} stages of {vpp} chunks are not 1 to {MAX_VIRTUAL_STAGES} virtual stages"
        )
    ends = {0: "--decoder-first-pipeline-num-layers", pp - 1: "--decoder-last-pipeline-num-layers"}
    set_apart = {stage: flags.count(name) for stage, name in ends.items() if flags.has(name)}
    share = (slots - sum(set_apart.values())) // max(1, pp - len(set_apart))
    layer_counts = [max(0, set_apart.get(stage, share)) // vpp for stage in range(pp)] * vpp
    layer_counts[0] -= embedding
    layer_counts[-1] -= loss
    return layer_counts
