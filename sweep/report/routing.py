"""What a simulated layout assumes of its experts, and how to apply its placement."""

from math import inf
from pathlib import Path

import simlib
from simlib.spec.job import Job
from simlib.spec.result import FORMAT_VERSION, Placed, Result
from simlib.spec.transformer import Transformer
from sweep.files import write_csv, write_json
from sweep.report.terminal import note

MAP_FILE = "expert_map.json"
HOW_TO_APPLY = f"run `shardsweep permute checkpoint=FOLDER map={MAP_FILE} to=NEW_FOLDER`, and train from that"
HOW_TO_RECORD = (
    "record their loads (Megatron's --save-tokens-per-expert-interval), and give routing.loads=FOLDER"
)


def write_placement(placed: Placed, folder: Path, draw: bool) -> None:
    """Write placement.csv and its plot. Only recorded loads also give a map for use."""
    loads = "recorded" if placed.recorded else "made up: not for use"
    rows = [
        {
            "moe_layer": layer,
            "imbalance": imbalance,
            "loads": loads,
            "experts_by_slot": " ".join(map(str, slots)),
        }
        for layer, (imbalance, slots) in enumerate(
            zip(placed.imbalance.tolist(), placed.placement.tolist(), strict=True)
        )
    ]
    write_csv(folder / "placement.csv", rows)
    if placed.recorded:
        write_expert_map(placed, folder / MAP_FILE)
    if draw:
        from sweep.report.experts import draw_balance  # matplotlib takes half a second to import

        draw_balance(folder / "placement.png", placed.contiguous_loads, placed.placed_loads)


def write_expert_map(placed: Placed, path: Path) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "apply": HOW_TO_APPLY,
        "devices": placed.placed_loads.shape[1],
    }
    write_json(path, header | {"placement": placed.placement.tolist()})


def note_experts(job: Job, result: Result, contiguous: Result | None = None) -> None:
    """Say what load a layout assumed, what its placement is worth, and how to use it."""
    if result.expert_imbalance is None or result.parallelism.ep == 1:
        return
    note(
        f"A micro-batch's busiest device gets {result.expert_imbalance:.3f} times the mean, "
        f"{load_source(job)}.",
        wrap=True,
    )
    if contiguous and contiguous.step_time_s and 0 < (result.step_time_s or 0) < contiguous.step_time_s:
        saved = 1 - (result.step_time_s or 0) / contiguous.step_time_s
        note(f"Placing saves {saved:.1%} of the best contiguous layout's {contiguous.step_time_s:.4g} s.")
    for sentence in placement_advice(job, result):
        note(sentence, wrap=True)


def load_source(job: Job) -> str:
    """Say where the experts' load comes from, as the end of a sentence."""
    routing = job.routing
    if routing.loads is not None:
        return f"under {'made-up sample' if routing.is_sample else 'the recorded'} loads"
    if routing.is_even:
        return "since the balance is forced"
    if routing.skew is not None:
        return f"under made-up loads (routing.skew={routing.skew:g})"
    assert isinstance(job.model, Transformer)
    return f"as is usual under routing.balancing={routing.balancing or job.model.balancing}"


def placement_advice(job: Job, result: Result) -> list[str]:
    """Say how to apply a layout's placement and what it is worth, or else what one might add."""
    layout, routing = result.parallelism, job.routing
    if not result.step_time_s or layout.ep == 1 or routing.is_even:
        return []
    if layout.placement == "contiguous":
        return [] if routing.loads else _what_placing_might_add(job, result)
    if routing.is_made_up:
        return [f"For a placement that you can use, {HOW_TO_RECORD}."]
    scoring = (
        "windows that it was not made for" if routing.later_loads else "the one window after the usual drift"
    )
    applying = (
        f"The trainer must load the experts as {MAP_FILE} says, copies included."
        if layout.redundant_experts
        else f"Apply {MAP_FILE} first: {HOW_TO_APPLY}."
    )
    sentences = [f"The placement is scored on {scoring}.", applying]
    plain = simlib.simulate(job.with_layout(layout.but(placement="contiguous", redundant_experts=0)))
    if plain.step_time_s:
        overflow = ", and runs out of memory" * (plain.status == "oom" != result.status)
        sentences.append(
            f"Without it this layout takes {plain.step_time_s:.4g} s, not {result.step_time_s:.4g}{overflow}."
        )
    return sentences


def _what_placing_might_add(job: Job, result: Result) -> list[str]:
    is_grouped = job.model.expert_groups > 1
    placed = simlib.simulate(
        job.with_layout(result.parallelism.but(placement="node_local" if is_grouped else "global"))
    )
    saved = 1 - (placed.step_time_s or inf) / (result.step_time_s or inf)
    gain = f"about {saved:.0%}" if saved >= 0.01 else "little"
    return [f"Placing the experts might save {gain} here. To find out, {HOW_TO_RECORD}."]
