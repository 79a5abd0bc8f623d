"""One layout, or a ranking of them, on the terminal."""

from collections.abc import Iterator, Mapping, Sequence

from sweep.report.answer import Answer
from sweep.report.measured import beside_measured
from sweep.report.names import DEGREES, layout_name, layout_words
from sweep.report.records import Entry, close_calls
from sweep.report.summary import run_of
from sweep.report.techniques import notes_of, rack_note
from sweep.report.terminal import Row, cell, print_table, say

_OTHER_KNOBS = "other knobs"
_COLUMNS = ("kp1", "kp2", "pp", "ep")
_SHORT_WORDS = "mb is the micro-batch, z the ZeRO stage, and vpp the virtual stages."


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
    if run := run_of(entry):
        say(run, wrap=True)
    unvalidated = result.unvalidated and f"Unvalidated: {result.unvalidated}."
    for caveat in filter(None, (result.unlaunchable, unvalidated, *result.warnings)):
        say(caveat, style="yellow")


def print_ranking(answer: Answer) -> None:
    """Print one ranked table, what its words and marks mean, and the reason for each failure."""
    order = answer.entries
    shows_trained = len({e.result.trainable_params for e in order if e.result.step_time_s}) > 1 and any(
        "train.lora_rank" in entry.training() for entry in order
    )
    close, is_one_job = close_calls(order), len(answer.jobs) == 1
    rows = [
        {"#": f"{'*' if entry is answer.recommended else '≈' * is_close}{number}"}
        | {key.rpartition(".")[2].replace("_", "\n"): value for key, value in entry.scenario().items()}
        | _degrees(entry)
        | {"trainable\nparameters": entry.result.trainable_params if shows_trained else None}
        | _figures(entry, is_one_job)
        | {_OTHER_KNOBS: _other_knobs(entry)}
        for number, (entry, is_close) in enumerate(zip(order, close, strict=True), 1)
    ]
    print_table(answer.title, rows, wraps=_OTHER_KNOBS)
    say(DEGREES, wrap=True)
    say(_SHORT_WORDS, wrap=True)
    if marks := ["* is recommended."] * bool(answer.recommended) + [
        "≈ is too close to call against its job's best."
    ] * any(close):
        say(" ".join(marks), wrap=True)
    for caveat, which in _by_text([entry.result.unvalidated for entry in order]):
        say(f"Unvalidated{f' ({which})' if which else ''}: {caveat}.", style="yellow", wrap=True)
    for sentence, which in _by_text([rack_note(entry) for entry in order]):
        say(f"{which}: {sentence}" if which else sentence, wrap=True)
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


def _degrees(entry: Entry) -> dict[str, object]:
    layout, has_experts = entry.result.parallelism, entry.job and entry.job.model.experts
    degrees: dict[str, object] = {"kp1\ncp": layout.kp1, "kp2\ntp": layout.kp2, "pp": layout.pp}
    return degrees | {"ep": layout.ep if has_experts else None, "dp": entry.result.dp}


def _other_knobs(entry: Entry) -> str:
    layout = entry.result.parallelism
    words = [word for knob, (word, _) in layout_words(layout).items() if knob not in _COLUMNS]
    return " ".join([*["CR"] * (layout.split == "CR"), *words, *entry.unnamed_knobs()])


def _figures(entry: Entry, is_one_job: bool) -> dict[str, object]:
    """Steps of different jobs hold different work, so their rows also have the speed that ranks them."""
    result = entry.result
    return {
        "step\ns": result.step_time_s,
        "±": result.step_time_error and f"{result.step_time_error:.0%}",
        f"{result.unit}\n/s": None if is_one_job else result.tokens_per_s,
        "MFU": _percent(result.mfu) if is_one_job else None,
        "peak\nGiB": None if result.peak_memory_gib is None else f"{result.peak_memory_gib:.1f}",
        "host\nGiB": f"{result.host_memory_gib:,.0f}" if result.host_memory_gib else None,
        "status": None if result.status == "ok" else result.status,
    }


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
