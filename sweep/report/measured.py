"""A real run beside its prediction, and the speed-up over it that can be believed."""

from simlib.spec.result import Result
from sweep.report.names import layout_name
from sweep.report.records import Entry

NEXT_STEPS = "`validate job=LOG trace=PROFILE` shows where, and `tune` corrects for it"


def beside_measured(entry: Entry) -> list[str]:
    """Return the sentences that set a run's measured figures beside the predicted ones."""
    measured, result, sentences = entry.measured, entry.result, []
    if measured is None or not result.step_time_s:
        return []
    if measured.step_time_s:
        miss = measured.step_time_s / result.step_time_s - 1
        sentences.append(
            f"The log measures {measured.step_time_s:.4g} s a step, where {result.step_time_s:.4g} s is "
            f"predicted ({miss:+.0%})."
        )
        if abs(miss) > (result.step_time_error or 0):
            sentences.append(f"That is outside the error band: {NEXT_STEPS}.")
    if measured.peak_memory_gib:
        sentences.append(
            f"Its peak is {measured.peak_memory_gib:.1f} GiB {measured.memory_kind}, where "
            f"{result.peak_memory_gib:.1f} GiB allocated is predicted."
        )
    if measured.out_of_memory:
        sentences.append("The run ran out of memory.")
    return [" ".join(sentences)]


def speedup_range(baseline: Entry, better: Result) -> tuple[float, float] | None:
    """Return the least and the most speed-up of a layout over the one that runs today.

    The error on a measured baseline may be common to all layouts, and the ratio of the two predictions then
    holds. Or it may be the baseline's own, and the new prediction then holds against the measured time.
    """
    predicted_s, after_s = baseline.result.step_time_s, better.step_time_s
    if not (predicted_s and after_s):
        return None
    measured_s = (baseline.measured and baseline.measured.step_time_s) or predicted_s
    return min(predicted_s, measured_s) / after_s, max(predicted_s, measured_s) / after_s


def against_baseline(baseline: Entry, better: Result) -> str:
    """Say what a layout gains on the one that runs today."""
    before = baseline.result
    yours = f"Your layout, {layout_name(before.parallelism)},"
    if (speedups := speedup_range(baseline, better)) is None:
        return f"{yours} is {before.status} here: {before.reason}"
    if before.parallelism == better.parallelism:
        return " ".join(["This is the layout that you run today.", *beside_measured(baseline)])
    sentences = [f"{yours} is predicted to take {before.step_time_s:.4g} s.", *beside_measured(baseline)]
    times = " to ".join(dict.fromkeys(f"{speedup:.2f}" for speedup in speedups))
    sentences.append(f"This one is {times} times as fast.")
    if speedups[0] <= 1 + (better.too_close_within or 0):
        sentences.append("That is too little to be sure of: time both before you change.")
    if before.reason:
        sentences.append(f"Yours is predicted to run out of memory: {before.reason}.")
    return " ".join(sentences)
