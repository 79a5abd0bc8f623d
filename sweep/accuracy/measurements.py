"""A table of measured runs, GEMMs, attention kernels or collectives, with the way to predict each row."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import log
from pathlib import Path
from typing import Literal, NamedTuple

import simlib
from simlib.formats.measured import kernels, runs
from simlib.formats.measured.cells import Cells
from simlib.formats.measured.columns import Kind, find_header
from simlib.formats.measured.kernels import Call
from simlib.formats.table import Record, read_table
from simlib.spec.errors import InputError
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from simlib.spec.job import Job
from simlib.spec.result import Result
from simlib.spec.rules import broken_rule, check_job
from simlib.spec.switches import SWITCHES
from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.fit import Observation
from sweep.accuracy.silent import completed

Prediction = Result | float
"""A run's result, or a call's microseconds."""

INDEPENDENT_ROWS = 10
"""Rows of one source share its cluster and its software, so together they weigh as this many at most."""
COMPLETE = ("micro_batch", "vpp", "recompute", "zero")
MAX_ROWS = 100_000
MAX_STACKS = 128
"""Spellings of a hardware with a framework. Each costs a composition of its presets."""
_MemoryKind = Literal["allocated", "reserved", "nvidia-smi"]
_CALL_READERS: dict[Kind, Callable[[Cells, Job], tuple[Call, Hardware]]] = {
    "gemms": kernels.gemm_call,
    "attention": kernels.attention_call,
    "streams": kernels.stream_call,
    "collectives": kernels.collective_call,
}


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A usable row. Only ``work``, ``hardware`` and ``framework`` reach a prediction."""

    line: int
    work: Job | Call
    hardware: Hardware
    """The row's own: its preset, changed by its cells."""
    framework: Framework
    id: str = ""
    source: str = ""
    sweep: str = ""
    model: str = ""
    step_time_s: float | None = None
    peak_memory_gib: float | None = None
    memory_kind: str | None = None
    oom: bool | None = None
    time_us: float | None = None
    complete: bool = True
    """False for a run that leaves part of its layout to our defaults."""

    @property
    def is_run(self) -> bool:
        return isinstance(self.work, Job)

    @property
    def job(self) -> Job:
        if not isinstance(self.work, Job):
            raise TypeError(f"line {self.line} is no training run")
        return self.work

    @property
    def measured_time(self) -> float | None:
        """In the unit of ``time_of``."""
        return self.step_time_s if self.is_run else self.time_us

    @property
    def group(self) -> str:
        """What a row is scored under: a call's hardware, or a run's source, or else the run's stack."""
        if not self.is_run:
            return self.hardware.name
        return self.source or f"{self.hardware.name} {self.framework.name}"

    def predict(self, hardware: Hardware | None = None, framework: Framework | None = None) -> Prediction:
        """Predict under other constants, or under the row's own."""
        hardware, framework = hardware or self.hardware, framework or self.framework
        if isinstance(self.work, Job):
            return simlib.simulate(replace(self.work, hardware=hardware, framework=framework))
        return self.work.time_us(hardware)


class BadRow(NamedTuple):
    line: int
    message: str
    """With the file and the line."""


@dataclass(frozen=True)
class Measurements:
    path: Path
    kind: Kind
    rows: list[Sample | BadRow]
    """In the table's order."""

    @property
    def samples(self) -> list[Sample]:
        return [row for row in self.rows if isinstance(row, Sample)]

    @property
    def bad_rows(self) -> list[BadRow]:
        return [row for row in self.rows if isinstance(row, BadRow)]


def time_of(prediction: Prediction) -> float:
    """Return a run's seconds or a call's microseconds; 0 for a run that has no prediction."""
    return (prediction.step_time_s or 0.0) if isinstance(prediction, Result) else prediction


def time_observations(samples: Iterable[Sample]) -> list[Observation]:
    """Return one observation for each sample that has a time. A source's calls count apart on each chip."""
    timed = [(sample, time) for sample in samples if (time := sample.measured_time)]
    sizes = Counter((sample.source, sample.group) for sample, _ in timed)
    return [
        _observation(sample, time, min(1.0, INDEPENDENT_ROWS / sizes[sample.source, sample.group]))
        for sample, time in timed
    ]


def _observation(sample: Sample, measured: float, weight: float) -> Observation:
    def residual(hardware: Hardware, framework: Framework) -> float:
        if isinstance(sample.work, Job):  # the rest of a result would double the cost of a fit
            from simlib.step.plan import Plan  # it loads numba, which kernel tables do without

            return log(
                Plan(replace(sample.work, hardware=hardware, framework=framework)).step_time_s() / measured
            )
        return log(time_of(sample.predict(hardware, framework)) / measured)

    return Observation(sample.hardware, sample.framework, residual, weight)


def read_measurements(path: Path, presets: Presets) -> Measurements:
    """Read a table, and refuse it only for its header, or when no row is usable."""
    table = read_table(path)
    kind, index = find_header(table)
    header, *body = table.rows[index:]
    if not body:
        raise InputError(f"{path} has no rows below its header, line {header.line}")
    if len(body) > MAX_ROWS:
        raise InputError(f"{path} has {len(body):,} rows, and the limit is {MAX_ROWS:,}: split it")
    fitting = [row for row in body if len(row.cells) <= len(header.cells)]
    overlong = (
        f"more cells than the header's {len(header.cells)}; quote text that holds a {table.separator!r}"
    )
    rows: dict[int, Sample | BadRow] = {
        line: BadRow(line, f"{path}, line {line}: {overlong}") for line, _ in body
    }
    overruled = dict.fromkeys(presets.replaced_columns, "")
    records = [
        Record(line, texts | overruled)
        for line, texts in replace(table, rows=[header, *fitting]).records_below(0)
    ]
    if len({(texts.get("hardware"), texts.get("framework")) for _, texts in records}) > MAX_STACKS:
        raise InputError(
            f"{path} names over {MAX_STACKS} pairs of hardware and framework: these columns take presets"
        )
    for record in records:
        try:
            rows[record.line] = _sample(kind, record.line, Cells(table, record), presets)
        except InputError as error:
            rows[record.line] = BadRow(record.line, str(error))
    found = Measurements(path, kind, list(rows.values()))
    if not found.samples:
        raise InputError(f"no row is usable: {found.bad_rows[0].message}")
    return found


def _sample(kind: Kind, line: int, cells: Cells, presets: Presets) -> Sample:
    with _blaming(cells):
        base = presets(cells.text("hardware"), cells.text("framework"))
    work: Job | Call
    if kind == "runs":
        work = runs.run_job(cells, base)
        with _blaming(cells):
            check_job(work)
        if reason := broken_rule(work):
            raise cells.refuse(reason)
        work = completed(work, silent={column for column in (*COMPLETE, *SWITCHES) if not cells.text(column)})
        hardware, framework = work.hardware, work.framework
    else:
        (work, hardware), framework = _CALL_READERS[kind](cells, base), base.framework
    return Sample(
        line=line,
        work=work,
        hardware=hardware,
        framework=framework,
        id=cells.text("id"),
        source=cells.text("source"),
        sweep=cells.text("sweep"),
        model=cells.text("model"),
        step_time_s=cells.number("step_time_s"),
        peak_memory_gib=cells.number("peak_memory_gib"),
        memory_kind=cells.word("memory_kind", _MemoryKind),
        oom=cells.switch("oom"),
        time_us=cells.number("time_us"),
        complete=kind != "runs" or all(map(cells.text, COMPLETE)),
    )


@contextmanager
def _blaming(cells: Cells) -> Iterator[None]:
    """Put the row's file and line before an error that knows of neither."""
    try:
        yield
    except InputError as error:
        raise cells.refuse(str(error)) from None
