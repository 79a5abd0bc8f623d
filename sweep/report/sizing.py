"""Which cluster, and how many devices: a row for each job, with what its run takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweep.files import write_csv
from sweep.report.names import layout_name
from sweep.report.records import Entry
from sweep.report.terminal import note, print_table, say

Row = dict[str, Any]

_HEADINGS = {
    "step_time_s": "step\ns",
    "tokens_per_s": "{unit}\n/s",
    "days": "days",
    "device_hours": "device-\nhours",
    "cost": "cost",
}


def write_sizing(entries: Sequence[Entry], folder: Path) -> Path:
    write_csv(folder / "sizing.csv", [*map(_row, entries)])
    return folder / "sizing.csv"


def draw_sizing(entries: Sequence[Entry], recommended: Entry | None, folder: Path) -> Path | None:
    """Draw sizing.png and return its path, if any job fits."""
    from sweep.report.sizing_plot import draw_runs  # matplotlib takes half a second to import

    if not (fitting := [entry for entry in entries if entry.result.status == "ok"]):
        return None
    models = ", ".join(dict.fromkeys(entry.job.model.name for entry in fitting if entry.job))
    rows = [
        _row(entry)
        | {
            "name": cluster_name(entry) + " (recommended)" * (entry is recommended),
            "band": entry.result.step_time_error,
        }
        for entry in fitting
    ]
    draw_runs(rows, folder / "sizing.png", _title(entries, f"{models} on each cluster"))
    return folder / "sizing.png"


def print_sizing(entries: Sequence[Entry]) -> None:
    """Print the jobs in the order given, then the soonest done and the cheapest."""
    print_table(_title(entries), [_terminal_row(entry) for entry in entries], wraps="layout")
    for sentence in verdicts(entries):
        say(sentence, wrap=True)
    if not any(entry.run_figures() for entry in entries):
        note("For days add tokens=N, and for cost price_per_device_hour=PRICE.")


def verdicts(entries: Sequence[Entry]) -> list[str]:
    """Return a sentence each on which of several jobs is done soonest, and which is cheapest."""
    sentences = []
    for name, word in (("days", "Soonest done"), ("cost", "Cheapest")):
        having = [entry for entry in entries if entry.run_figures().get(name)]
        if len(having) > 1:
            least, *others = sorted(having, key=lambda entry: entry.run_figures()[name] or 0)
            within = (least.run_figures()[name] or 0) * (1 + (least.result.too_close_within or 0))
            close = "; ".join(
                cluster_name(each) for each in others if (each.run_figures()[name] or 0) <= within
            )
            sentences.append(
                f"{word}: {cluster_name(least)}." + f" Too close to call: {close}." * bool(close)
            )
    return sentences


def cluster_name(entry: Entry) -> str:
    """Name a job by its cluster, and by whatever else sets it apart."""
    (_, hardware), (_, devices), *others = _cluster(entry).items()
    return ", ".join(
        [f"{devices:,} × {hardware}", *(f"{key.rpartition('.')[2]}={value}" for key, value in others)]
    )


def _title(entries: Sequence[Entry], start: str = "Each cluster") -> str:
    tokens = {entry.budget.tokens for entry in entries if entry.budget and entry.budget.tokens}
    return f"{start}, for {tokens.pop():.4g} {entries[0].result.unit}" if len(tokens) == 1 else start


def _cluster(entry: Entry) -> Row:
    """Return the hardware, the devices and whatever else sets a job apart."""
    assert entry.budget is not None
    own = {"hardware": entry.budget.hardware, "devices": entry.budget.devices}
    return own | {key: value for key, value in entry.scenario().items() if key not in own}


def _row(entry: Entry) -> Row:
    result, budget = entry.result, entry.budget
    assert budget is not None
    return (
        _cluster(entry)
        | entry.varied
        | {
            "devices": budget.devices,
            "status": result.status,
            "layout": layout_name(result.parallelism) if result.step_time_s else None,
            **entry.figures(),
            "tokens": budget.tokens,
            "price_per_device_hour": budget.price_per_device_hour,
            "reason": result.reason,
            "command": entry.command() if result.step_time_s else None,
        }
    )


def _terminal_row(entry: Entry) -> Row:
    result, figures = entry.result, entry.figures()
    shown = [
        name for name in _HEADINGS if name in figures and not (name == "tokens_per_s" and "days" in figures)
    ]
    return (
        {key.rpartition(".")[2].replace("_", "\n"): value for key, value in _cluster(entry).items()}
        | {_HEADINGS[name].format(unit=result.unit): figures[name] for name in shown}
        | {
            "layout": layout_name(result.parallelism).replace("-", " ")
            if result.status == "ok"
            else result.status
        }
    )
