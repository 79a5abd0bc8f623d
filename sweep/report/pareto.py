"""The layouts that no other beats in both step time and memory."""

from collections.abc import Sequence
from pathlib import Path

from simlib.spec.result import Result
from sweep.report.names import layout_name
from sweep.report.terminal import print_table

_TITLE = "Step time against memory: the Pareto front"
_MOST_NAMED = 20


def print_front(front: Sequence[Result]) -> None:
    """Print a front that is in order of step time, under the numbers that its plot has."""
    rows = [
        {
            "#": number,
            "layout": layout_name(r.parallelism),
            "step s": r.step_time_s,
            "peak GiB": r.peak_memory_gib,
        }
        for number, r in enumerate(front, 1)
    ]
    print_table(_TITLE, rows)


def draw_front(front: Sequence[Result], trials: Sequence[Result], path: Path) -> None:
    """Draw the front as a staircase, the best step time within each amount of memory, over the trials."""
    from matplotlib.ticker import LogFormatter  # matplotlib takes half a second to import

    from sweep.report.plots import figure, legend

    def points(results: Sequence[Result]) -> tuple[list[float], list[float]]:
        return [r.peak_memory_gib or 0 for r in results], [r.step_time_s or 0 for r in results]

    with figure(path, _TITLE, height_in=5.5) as drawn:
        axes = drawn.subplots()
        axes.plot(*points([r for r in trials if r not in front]), "o", color="0.75", label="other trials")
        axes.step(*points(front), "o-", where="pre", color="C0", label="front")
        for number, result in enumerate(front[:_MOST_NAMED], 1):
            (memory_gib,), (time_s,) = points([result])
            axes.annotate(
                str(number), (memory_gib, time_s), xytext=(-4, -11), textcoords="offset points", ha="right"
            )
            axes.plot([], [], " ", label=f"{number}  {layout_name(result.parallelism)}")
        axes.set(xlabel="Peak memory (GiB)", ylabel="Step time (s)", yscale="log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.6)))
        axes.grid(which="minor", axis="y")
        legend(axes)
