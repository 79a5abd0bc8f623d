"""A recommendation in plain words, for the terminal and the page."""

from sweep.report.answer import Answer
from sweep.report.measured import against_baseline
from sweep.report.names import job_details, job_title, layout_words
from sweep.report.records import Entry
from sweep.report.techniques import notes_of
from sweep.report.terminal import cell, print_fields, say

_DEGREES = ("kp2", "kp1", "pp", "ep", "etp")


def degrees_of(entry: Entry) -> str:
    """Name a layout's degrees above 1, and its data parallelism."""
    layout = entry.result.parallelism
    words = layout_words(layout)
    is_split = {knob: getattr(layout, knob) > 1 for knob in _DEGREES} | {
        "kp2": layout.kp2 > 1 or layout.split == "CR"
    }
    named = [words[knob][1] for knob in _DEGREES if knob in words and is_split[knob]]
    return ", ".join([*named, f"data parallel {entry.result.dp}"])


def run_of(entry: Entry) -> str | None:
    """Say what the whole run takes, if its tokens were given and the layout fits."""
    figures, budget = entry.run_figures(), entry.budget
    if not figures.get("days") or budget is None:
        return None
    cost = f", cost {cell(figures['cost'])}" if "cost" in figures else ""
    text = f"{cell(figures['days'])} days for {budget.tokens:.4g} {entry.result.unit}: "
    text += f"{cell(figures['device_hours'])} device-hours{cost}. "
    if budget.downtime is None:
        return f"{text}Failures and checkpoints are not counted: see downtime.device_mtbf_hours."
    return (
        f"{text}Of that, {figures['downtime_share']:.1%} goes on failures, and on a checkpoint every "
        f"{(figures['checkpoint_interval_s'] or 0) / 60:,.0f} minutes."
    )


def print_recommendation(answer: Answer, next_command: str | None = None) -> None:
    """Print the lines that an answer opens with."""
    entry = answer.recommended
    if entry is None or entry.job is None:
        say("No layout can be recommended.", style="bold")
        say(f"{answer.why_not_fastest or 'Each one is invalid or runs out of memory.'}\n", wrap=True)
        return
    result, job = entry.result, entry.job
    low_s, high_s = result.step_time_band_s or (0, 0)
    others = [
        meaning for knob, (_, meaning) in layout_words(result.parallelism).items() if knob not in _DEGREES
    ]
    say(f"Recommended: {degrees_of(entry)}", style="bold", wrap=True)
    print_fields(
        {
            "With": ", ".join(others),
            "For": f"{job_title(job)}, {job_details(job)}",
            "Step": f"{cell(result.step_time_s)} s, likely between {low_s:.3g} and {high_s:.3g} s",
            "Speed": f"{cell((result.tokens_per_s or 0) / job.devices)} {result.unit} a second for each "
            f"device, MFU {result.mfu:.1%}",
            "Memory": f"{result.peak_memory_gib:.1f} of a device's {job.hardware.hbm_gib:.1f} GiB",
            "Run": run_of(entry),
            "Why": answer.why_not_fastest,
            "Today": against_baseline(answer.baseline, result) if answer.baseline else None,
            "Note": " ".join([*notes_of(entry), *result.warnings]),
        }
    )
    if next_command:
        say(f"  Next    {next_command}")
    say("")
