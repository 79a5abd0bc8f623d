"""Place a model's experts on devices so that the busiest has least to do, and write the servers' maps.

loads= is a file of recorded counts (.pt, .npy, CSV, JSON), a folder with a file from each rank, or a list of
such recordings to place for at once. map=FILE checks a vLLM-Ascend or SGLang map, and scores it on loads=.

Examples:
    shardsweep place loads=examples/place/loads.csv devices=8 redundant=8
    shardsweep place 'loads=[monday.pt,tuesday.pt]' devices=32 nodes=4 groups=8 redundant=32 name=r1
    shardsweep place loads=checkpoints/tokens_per_expert megatron.ep=8 megatron.pp=2 devices=8
    shardsweep place map=r1.ascend.json loads=friday.pt
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.formats.experts.counts import MAX_EXPERTS, MAX_LAYERS, Axes
from simlib.formats.experts.megatron_counts import RunLayout
from simlib.spec.errors import InputError
from simlib.spec.fields import CountOrZero
from sweep.commands.output import note_whereabouts, print_json, run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys import CommandKeys
from sweep.config.layers import load_keys
from sweep.tracking import open_run

MAX_SLOTS = 2**14
SlotCount = Annotated[int, Ge(1), Le(MAX_SLOTS)]


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "place"

    loads: str | None = None
    map: Path | None = None
    name: str = "experts"
    devices: SlotCount | None = None
    nodes: SlotCount = 1
    groups: SlotCount = 1
    redundant: Annotated[int, Ge(0), Le(MAX_SLOTS)] | None = None
    policy: Literal["default", "eplb", "contiguous"] = "default"
    constraint: Literal["hierarchical", "global"] | None = None
    seed: CountOrZero = 0
    experts: Annotated[int, Ge(1), Le(MAX_EXPERTS)] | None = None
    first_layer: Annotated[int, Ge(0), Le(MAX_LAYERS)] | None = None
    axes: Axes | None = None
    megatron: RunLayout | None = None


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        raise InputError("place has no grid: leave out -m")
    keys = load_keys(Keys, arguments)
    from sweep.commands.place_answers import answer_to  # only now, so that --help does not wait for numba
    from sweep.commands.place_inputs import load_paths
    from sweep.report.placement import PlacementReport, file_names

    inputs = {path.resolve() for path in [*load_paths(keys), *filter(None, [keys.map])]}
    for name in file_names(keys.name, has_maps=not keys.map):
        if keys.output_dir and (keys.output_dir / name).resolve() in inputs:
            raise InputError(f"output_dir={keys.output_dir} would overwrite the input {name}: choose another")
    answer = answer_to(keys)
    folder = run_folder(keys)
    report = PlacementReport(answer, folder, keys.name, keys.draws)
    report.write()
    with open_run(keys.tracking, f"place {keys.name}", answer.settings) as tracked:
        tracked.log_metrics(report.metrics())
        tracked.log_files(report.files)
    if keys.format == "json":
        print_json(report.record)
    else:
        report.print()
    note_whereabouts(folder)
    if barring := [violation for violation in answer.violations if violation.bars_score]:
        raise InputError(f"{keys.map}, {barring[0]}; mend the map, which no server can use as it is")
