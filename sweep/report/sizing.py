"""Which cluster, and how many devices: a row for each job of a grid, with what its run takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweep.files import write_csv
from sweep.report.records import Entry, layout_name
from sweep.report.terminal import note, print_table

Row = dict[str, Any]

_HEADINGS = {
    "step_time_s": "step\ns",
    "tokens_per_s": "{unit}/s",
    "days": "days",
    "device_hours": "device-\nhours",
    "cost": "cost",
}


def write_sizing(entries: Sequence[Entry], folder: Path, draw: bool) -> Path | None:
    """Write sizing.csv and, if ``draw`` and any job fits, sizing.png, whose path is returned."""
    rows = [_row(entry) for entry in entries]
    write_csv(folder / "sizing.csv", rows)
    if draw and any(row["status"] == "ok" for row in rows):
        from sweep.report.sizing_plot import draw_sizing  # matplotlib takes half a second to import

        lines = [", ".join(_line_words(entry)) for entry in entries]
        draw_sizing(rows, lines, folder / "sizing.png", _title(entries))
        return folder / "sizing.png"
    return None


def print_sizing(entries: Sequence[Entry]) -> None:
    """Print the jobs in the grid's order, then the soonest done and the cheapest."""
    print_table(_title(entries), [_terminal_row(entry) for entry in entries])
    fitting = [entry for entry in entries if entry.result.status == "ok"]
    for name, word in (("days", "Soonest done"), ("cost", "Cheapest")):
        if having := [entry for entry in fitting if entry.run_figures().get(name)]:
            least, *others = sorted(having, key=lambda entry: entry.run_figures()[name] or 0)
            within = (least.run_figures()[name] or 0) * (1 + (least.result.too_close_within or 0))
            close = "; ".join(_label(each) for each in others if (each.run_figures()[name] or 0) <= within)
            note(f"{word}: {_label(least)}." + f" Too close to call: {close}." * bool(close))
    if not any(entry.run_figures() for entry in entries):
        note("For days and device-hours add tokens=N, and for cost price_per_device_hour=PRICE.")


def print_run(entry: Entry) -> None:
    """Print what the run takes under one layout, if its tokens were given and the layout fits."""
    if (figures := entry.run_figures()).get("days"):
        row = {name.replace("_", "-"): value for name, value in figures.items()}
        print_table(_title([entry], "The whole run"), [row])


def _title(entries: Sequence[Entry], start: str = "Each cluster") -> str:
    tokens = {entry.budget.tokens for entry in entries if entry.budget and entry.budget.tokens}
    return f"{start}, for {tokens.pop():.4g} {entries[0].result.unit}" if len(tokens) == 1 else start


def _cluster(entry: Entry) -> Row:
    """Return the hardware, the devices and whatever else the grid sweeps."""
    assert entry.budget is not None
    own = {"hardware": entry.budget.hardware, "devices": entry.budget.devices}
    return own | {key: value for key, value in entry.varied.items() if key not in own}


def _label(entry: Entry) -> str:
    return f"{_cluster(entry)['devices']:,} × {', '.join(_line_words(entry))}"


def _line_words(entry: Entry) -> list[str]:
    """Name what sets a job apart, other than its devices."""
    hardware, _, *others = _cluster(entry).items()
    return [hardware[1], *(f"{key.rpartition('.')[2]}={value}" for key, value in others)]


def _row(entry: Entry) -> Row:
    result, budget = entry.result, entry.budget
    assert budget is not None
    return _cluster(entry) | {
        "status": result.status,
        "layout": layout_name(result.parallelism) if result.step_time_s else None,
        **entry.figures(),
        "tokens": budget.tokens,
        "price_per_device_hour": budget.price_per_device_hour,
        "reason": result.reason,
        "command": entry.command() if result.step_time_s else None,
    }


def _terminal_row(entry: Entry) -> Row:
    row = _row(entry)
    return (
        {key.replace(".", ".\n"): value for key, value in _cluster(entry).items()}
        | {"layout": row["layout"] if row["status"] == "ok" else row["status"]}
        | {
            heading.format(unit=entry.result.unit): row[name]
            for name, heading in _HEADINGS.items()
            if name in row
        }
    )
