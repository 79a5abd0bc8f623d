"""Tables on stdout; notes, errors and progress on stderr. No text is ever read as markup."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from sweep.files import column_names
from sweep.report.records import Entry, is_too_close, layout_name, ranked

Row = Mapping[str, object]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ALIASES = {"parallelism.cp": "parallelism.kp1", "parallelism.tp": "parallelism.kp2"}
_HEADINGS = {
    "kp1": "kp1\ncp",
    "kp2": "kp2\ntp",
    "micro_batch": "mb",
    "sequence_parallel": "sp",
    "recompute_layers": "rec.\nlayers",
    "redundant_experts": "spare\nexperts",
}


def note(text: str) -> None:
    _say(text, stderr=True)


def print_error(text: str) -> None:
    _say(text, stderr=True, style="red")


def print_command(entry: Entry) -> None:
    """Print the command that repeats a result, on one line so that it can be copied."""
    _say(entry.command())


def print_table(title: str, rows: Sequence[Row]) -> None:
    """Print rows under their keys. A table that is too wide runs on, so that no number is cut."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    columns = column_names(rows)
    for column in columns:
        is_text = any(_is_word(row.get(column)) for row in rows)
        table.add_column(_text(column), justify="left" if is_text else "right")
    for row in rows:
        table.add_row(*(_text(_cell(row.get(column))) for column in columns))
    _say(title, style="bold")
    Console(width=100_000).print(table)
    _say("")


def print_entry(entry: Entry) -> None:
    """Print one layout, with its time and memory by part."""
    result = entry.result
    _say(f"{layout_name(result.parallelism)}: {result.status}", style="bold")
    if result.reason:
        _say(result.reason, style="red")
    if result.step_time_s is None:
        return
    _say(f"dp {result.dp}, {result.microbatches} micro-batches a step, {_cell(result.params)} parameters")
    _say(f"{_cell(result.tokens_per_s)} tokens/s, MFU {_percent(result.mfu)}\n")
    band = f" ± {result.step_time_error:.0%}" if result.step_time_error else ""
    print_table(f"Step time: {_cell(result.step_time_s)} s{band}", _part_rows(result.breakdown_s, "s", 3))
    print_table(f"Peak memory: {_cell(result.peak_memory_gib)} GiB", _part_rows(result.memory_gib, "GiB", 2))
    if pipeline := entry.pipeline():
        causes = ", ".join(f"{cause} {_percent(share)}" for cause, share in pipeline["bubbles"].items())
        _say(f"Bubble, over the useful work: {causes}")
    for caveat in filter(None, (result.unlaunchable, result.unvalidated, *result.warnings)):
        _say(caveat, style="yellow")


def print_ranking(entries: Sequence[Entry], title: str) -> None:
    """Print one ranked table, then the knobs that its rows share and the reason for each failure."""
    order = ranked(entries)
    knobs = [_telling_knobs(entry) for entry in order]
    bests = {tuple(entry.scenario().values()): entry.result for entry in reversed(order)}
    close = [is_too_close(entry.result, bests[tuple(entry.scenario().values())]) for entry in order]
    swept = {_ALIASES.get(key, key) for entry in order for key in entry.varied}
    columns = [
        name
        for name in column_names([entry.knobs() for entry in order])
        if name in ("kp1", "kp2", "pp", "dp")
        or f"parallelism.{name}" in swept
        or len({str(row[name]) for row in knobs if name in row}) > 1
        or (name in ("schedule", "embedding") and any(name in row for row in knobs))
    ]
    rows = [
        {"#": f"≈{number}" if is_close else number}
        | {key.replace(".", ".\n").replace("_per_", "_\nper_"): v for key, v in entry.scenario().items()}
        | {_HEADINGS.get(name, name): entry.knobs()[name] for name in columns}
        | _figures(entry)
        for number, (entry, is_close) in enumerate(zip(order, close, strict=True), 1)
    ]
    print_table(title, rows)
    if error := order[0].result.step_time_error:
        _say(
            f"Step times are good to ± {error:.0%}."
            + " ≈ is too close to call, against its job's best." * any(close)
        )
    for caveat in dict.fromkeys(filter(None, (entry.result.unvalidated for entry in order))):
        _say(f"Unvalidated: {caveat}.", style="yellow")
    if shared := {name: value for row in knobs for name, value in row.items() if name not in columns}:
        settings = ", ".join(f"{name}={_cell(value)}" for name, value in shared.items() if value is not None)
        Console().print(_text(f"Throughout: {settings}"))
    for number, entry in enumerate(order, 1):
        if entry.result.reason:
            _say(f"#{number} {entry.result.status}: {entry.result.reason}")
        if entry.result.unlaunchable:
            _say(f"#{number}: {entry.result.unlaunchable}")


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function of (phase, done, total) that moves a bar, if stderr is a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task("", total=None, visible=False)
        yield lambda phase, done, total: bar.update(
            task, description=phase, completed=done, total=total, visible=True
        )


def _telling_knobs(entry: Entry) -> dict[str, object]:
    """Return the knobs that have an effect on this layout and do not follow from the others."""
    p = entry.result.parallelism
    idle = {
        "schedule": p.pp == 1 or p.schedule in ("1f1b", "interleaved"),
        "sequence_parallel": p.kp2 == 1 or p.split == "CR",
        "cp_algo": p.kp1 == 1 or p.split == "CR",
        "recompute_layers": p.recompute == "none",
        "stages": True,  # too long for a table; the CSV has it
        "ep": p.ep == p.etp == 1,
        "etp": p.ep == p.etp == 1,
        "placement": p.ep == 1,
        **dict.fromkeys(("embedding", "lookahead", "example_routing"), p.embedding == "sharded"),
        "redundant_experts": p.ep == 1,
    }
    return {name: value for name, value in entry.knobs().items() if not idle.get(name)}


def _figures(entry: Entry) -> dict[str, object]:
    result = entry.result
    return {
        "step\ns": result.step_time_s,
        "MFU": _percent(result.mfu),
        **({"imbal-\nance": f"{result.expert_imbalance:.2f}"} if result.expert_imbalance else {}),
        "peak\nGiB": None if result.peak_memory_gib is None else f"{result.peak_memory_gib:.1f}",
    } | ({} if result.status == "ok" else {"status": result.status})


def _part_rows(parts: Mapping[str, float], unit: str, decimals: int) -> list[Row]:
    total = sum(parts.values())
    decimals += 3 * (total < 0.1)  # a recommender's step takes milliseconds
    return [
        {"part": name.replace("_", " "), unit: f"{value:.{decimals}f}", "share": _percent(value / total)}
        for name, value in parts.items()
        if value
    ]


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def _cell(value: object) -> str:
    """Return a value as a table shows it.

    >>> [_cell(value) for value in (None, True, 16384, 13.7512, 2.5, 123456.7)]
    ['', 'yes', '16,384', '13.75', '2.500', '123,457']
    """
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:#.4g}"
    return str(value)


def _is_word(value: object) -> bool:
    return isinstance(value, str) and not re.fullmatch(r"[-+≈\d.,%]*", value)


def _text(text: str, style: str = "") -> Text:
    """Return literal text, in which a terminal's control codes are spelt out."""
    return Text(_CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text), style=style)


def _say(text: str, *, stderr: bool = False, style: str = "") -> None:
    Console(stderr=stderr).print(_text(text, style), soft_wrap=True)
