"""One layout, or a ranking of them, on the terminal."""

from collections.abc import Iterator, Mapping, Sequence

from simlib.spec.switches import SWITCHES
from sweep.config.schema import ALIASES
from sweep.files import column_names
from sweep.report.measured import beside_measured
from sweep.report.records import Entry, close_calls, is_default, knob_value, layout_name, ranked
from sweep.report.techniques import notes_of, rack_note, shared_notes
from sweep.report.terminal import Row, cell, print_table, say

_HEADINGS = {
    "kp1": "kp1\ncp",
    "kp2": "kp2\ntp",
    "micro_batch": "mb",
    "sequence_parallel": "sp",
    "recompute_layers": "rec.\nlayers",
    "redundant_experts": "spare\nexperts",
    "ulysses_degree": "ulysses\ndegree",
    "shard_group": "shard\ngroup",
    "tp_overlap": "tp\nover.",
    "deepep": "deep\nep",
    "ep_overlap": "ep\nover.",
}
_SELDOM_USED = ("offload", "shard_group")
"""A table names these knobs only if one of its rows uses them."""


def print_command(entry: Entry) -> None:
    """Print the command that repeats a result, on one line so that it can be copied."""
    say(entry.command())


def print_entry(entry: Entry, title: str = "") -> None:
    """Print one layout, with its time and memory by part."""
    result = entry.result
    say(f"{title} {layout_name(result.parallelism)}: {result.status}".lstrip(), style="bold")
    if result.reason:
        say(result.reason, style="red")
    if result.step_time_s is None:
        return
    say(f"dp {result.dp}, micro-batches {result.microbatches}, parameters {cell(result.params)}")
    for sentence in notes_of(entry):
        say(sentence, wrap=True)
    say(f"{cell(result.tokens_per_s)} {result.unit}/s, MFU {_percent(result.mfu)}\n")
    for sentence in beside_measured(entry):
        say(f"{sentence}\n", wrap=True)
    band = f" ± {result.step_time_error:.0%}" if result.step_time_error else ""
    print_table(f"Step time: {cell(result.step_time_s)} s{band}", _part_rows(result.breakdown_s, "s", 3))
    print_table(f"Peak memory: {cell(result.peak_memory_gib)} GiB", _part_rows(result.memory_gib, "GiB", 2))
    if pipeline := entry.pipeline():
        lost = {cause: _percent(share) for cause, share in pipeline["bubbles"].items()}
        total = lost.pop("real")
        causes = ", ".join(f"{cause} {share}" for cause, share in lost.items())
        say(f"The pipeline adds {total} to the useful work: {causes}")
    unvalidated = result.unvalidated and f"Unvalidated: {result.unvalidated}."
    for caveat in filter(None, (result.unlaunchable, unvalidated, *result.warnings)):
        say(caveat, style="yellow")


def print_ranking(entries: Sequence[Entry], title: str) -> None:
    """Print one ranked table, then the knobs that its rows share and the reason for each failure."""
    order = ranked(entries)
    unused = [knob for knob in _SELDOM_USED if all(is_default(e.result.parallelism, knob) for e in order)]
    unused += [name for name in SWITCHES if not any(name in entry.result.switches for entry in order)]
    knobs = [_telling_knobs(entry, unused) for entry in order]
    shows_trained = len({e.result.trainable_params for e in order if e.result.step_time_s}) > 1 and any(
        "train.lora_rank" in entry.training() for entry in order
    )
    close = close_calls(order)
    swept = {ALIASES.get(key, key) for entry in order for key in entry.varied}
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
        | {_HEADINGS.get(name, name): _shown(entry, name, name in telling) for name in columns}
        | {"trainable\nparameters": entry.result.trainable_params if shows_trained else None}
        | _figures(entry)
        for number, (entry, telling, is_close) in enumerate(zip(order, knobs, close, strict=True), 1)
    ]
    print_table(title, rows)
    for sentence in shared_notes(order):
        say(sentence, wrap=True)
    if error := order[0].result.step_time_error:
        say(
            f"Step times are good to ± {error:.0%}."
            + " ≈ is too close to call, against its job's best." * any(close)
        )
    for caveat, which in _by_text([entry.result.unvalidated for entry in order]):
        say(f"Unvalidated{f' ({which})' if which else ''}: {caveat}.", style="yellow")
    for sentence, which in _by_text([rack_note(entry) for entry in order]):
        say(f"{which}: {sentence}" if which else sentence, wrap=True)
    if shared := {name: value for row in knobs for name, value in row.items() if name not in columns}:
        settings = ", ".join(f"{name}={cell(value)}" for name, value in shared.items() if value is not None)
        say(f"Wherever they apply: {settings}", wrap=True)
    for number, entry in enumerate(order, 1):
        if entry.result.reason:
            say(f"#{number} {entry.result.status}: {entry.result.reason}")
        if entry.result.unlaunchable:
            say(f"#{number}: {entry.result.unlaunchable}")


def _by_text(texts: Sequence[str | None]) -> Iterator[tuple[str, str]]:
    """Yield each of the rows' texts once, with the numbers of the rows that have it, unless all do."""
    for text in dict.fromkeys(filter(None, texts)):
        numbers = [f"#{number}" for number, each in enumerate(texts, 1) if each == text]
        yield text, ", ".join(numbers) if len(numbers) < len(texts) else ""


def _shown(entry: Entry, knob: str, has_effect: bool) -> object:
    value = entry.knobs()[knob]
    return knob_value(knob, value) if has_effect else value


def _telling_knobs(entry: Entry, unused: Sequence[str]) -> dict[str, object]:
    """Return the knobs that have an effect on this layout and do not follow from the others."""
    p = entry.result.parallelism
    idle = {
        "schedule": p.pp == 1 or p.schedule in ("1f1b", "interleaved"),
        "sequence_parallel": p.kp2 == 1 or p.split == "CR",
        "cp_algo": p.kp1 == 1 or p.split == "CR",
        "ulysses_degree": p.cp_algo != "hybrid",
        "shard_group": p.zero == 0,
        "recompute_layers": p.recompute == "none",
        "stages": True,  # too long for a table; the CSV has it
        "ep": p.ep == p.etp == 1,
        "etp": p.ep == p.etp == 1,
        "placement": p.ep == 1,
        **dict.fromkeys(("embedding", "lookahead", "example_routing"), p.embedding == "sharded"),
        "redundant_experts": p.ep == 1,
        **dict.fromkeys(unused, True),
    }
    return {name: value for name, value in entry.knobs().items() if not idle.get(name)}


def _figures(entry: Entry) -> dict[str, object]:
    result = entry.result
    return {
        "step\ns": result.step_time_s,
        "MFU": _percent(result.mfu),
        **({"imbal-\nance": f"{result.expert_imbalance:.2f}"} if result.expert_imbalance else {}),
        "peak\nGiB": None if result.peak_memory_gib is None else f"{result.peak_memory_gib:.1f}",
        "host\nGiB": f"{result.host_memory_gib:,.0f}" if result.host_memory_gib else None,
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
    return None if share is None else f"{share:z.1%}"
