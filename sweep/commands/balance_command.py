"""Choose the layers in each pipeline cell, and how each is recomputed, for the shortest step that fits.

The layers come from layers=FILE (SAPP-PPB's JSON), or else from the job. config=FILE is SAPP-PPB's YAML,
which keys override. assignment=FILE (a result.json, or MindFormers' YAML) is scored beside the answer.

Examples:
    shardsweep balance layers=examples/balance/layers.json config=examples/balance/pipeline.yaml
    shardsweep balance layers=layers.json stages=16 chunks=2 microbatches=32 memory_limit_mb=56000
    shardsweep balance model=llama3_70b devices=64 parallelism.tp=4 parallelism.zero=1 stages=8
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Gt, Le

from simlib.spec.errors import InputError
from simlib.spec.fields import Count, CountOrZero, NonNegative, Positive
from sweep.commands.output import note_whereabouts, print_json, run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys import CommandKeys, JobKeys
from sweep.tracking import open_run


@dataclass(frozen=True, kw_only=True)
class LayerKeys(CommandKeys):
    """What a run on a layer file takes. It need not wait for the presets of a job."""

    primary = "balance_layers"

    layers: Path | None = None
    config: Path | None = None
    assignment: Path | None = None
    stages: Count | None = None
    chunks: Count | None = None
    microbatches: Count | None = None
    schedule: str | None = None
    memory_limit_mb: Positive | None = None
    constant_memory_mb: NonNegative | None = None
    p2p_time_ms: NonNegative | None = None
    p2p: Literal["blocking", "overlapped"] | None = None
    seed: CountOrZero = 0
    effort: Annotated[float, Gt(0), Le(1000)] = 1.0


@dataclass(frozen=True, kw_only=True)
class Keys(LayerKeys, JobKeys):
    primary = "balance"


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        raise InputError("balance has no grid: leave out -m")
    from simlib.balance.solver import balance  # only now, so that --help waits for neither numba nor HiGHS
    from sweep.commands.balance_inputs import load_inputs
    from sweep.report.balance import BalanceReport

    keys, problem, settings, given = load_inputs(LayerKeys, Keys, arguments)
    report = BalanceReport(problem, settings, balance(problem, keys.seed, keys.effort, given), given)

    if keys.assignment and keys.output_dir and keys.assignment.resolve() in report.files(keys.output_dir):
        raise InputError(f"output_dir={keys.output_dir} would overwrite the assignment= file: choose another")
    folder = run_folder(keys)
    report.write(folder, keys.draws)
    with open_run(keys.tracking, f"balance {settings['source']}", settings) as tracked:
        tracked.log_metrics(report.metrics())
        tracked.log_files(filter(Path.exists, report.files(folder)))
    if keys.format == "json":
        print_json(report.record)
    else:
        report.print()
    note_whereabouts(folder)
