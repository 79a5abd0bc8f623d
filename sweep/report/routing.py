"""What a simulated layout assumes of its experts, and how to apply its placement."""

from pathlib import Path

from simlib.spec.job import Job
from simlib.spec.result import FORMAT_VERSION, Placed, Result
from sweep.files import write_csv, write_json
from sweep.report.records import Entry
from sweep.report.terminal import note

MAP_FILE = "expert_map.json"
HOW_TO_APPLY = f"run `shardsweep permute checkpoint=FOLDER map={MAP_FILE} to=NEW_FOLDER`, and train from that"


def write_placement(placed: Placed, folder: Path, draw: bool) -> None:
    """Write placement.csv and its plot. Only recorded loads also give a map for use."""
    loads = "recorded" if placed.recorded else "made up from routing.skew: not for use"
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


def note_experts(entry: Entry, job: Job, contiguous: Result | None = None) -> None:
    """Say what load a layout assumed, what its placement is worth, and how to use it."""
    result, routing = entry.result, job.routing
    if result.expert_imbalance is None:
        return
    source = "the recorded loads" if routing.loads else f"made-up loads (routing.skew={routing.skew:g})"
    note(f"A layer's busiest device gets {result.expert_imbalance:.3f} times the mean, under {source}.")
    if routing.skew and not routing.loads:
        note("Uneven loads count against a large ep. If you force balance, set routing.skew=0.")
    if result.parallelism.placement == "contiguous":
        return
    if contiguous and contiguous.step_time_s and result.step_time_s:
        saved = 1 - result.step_time_s / contiguous.step_time_s
        note(f"Placing saves {saved:.1%} of the best contiguous layout's {contiguous.step_time_s:.4g} s.")
    if routing.loads:
        note(f"To apply {MAP_FILE}: {HOW_TO_APPLY}.")
    else:
        note("For a placement that you can use, record the experts' loads and give routing.loads=FILE.")
