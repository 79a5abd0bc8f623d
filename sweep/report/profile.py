"""A profiled step beside the predicted one: where they differ, and what usually causes that."""

from pathlib import Path

from sweep.files import write_csv
from sweep.report.base import Report
from sweep.report.terminal import print_table, say

MOST_GAPS = 3
LEAST_GAP = 0.02
"""A gap is named if it is at least this share of the profiled step."""

_LINK = "a slower link than the preset's (`calibrate logs=` fits it to nccl-tests)"
_WAITING = "or waiting for a slower rank"
_PARTS = {
    "gemm": (
        "GEMMs",
        "lowered clocks under a power or heat limit, sizes that are no multiple of 64, or fp32 GEMMs",
    ),
    "attention": (
        "attention",
        "an older or unfused attention kernel, or a mask that rules the fused one out",
    ),
    "other": (
        "other kernels",
        "unfused norms, activations, rotary embeddings or loss, or an unfused optimizer",
    ),
    "tensor": ("tensor-parallel traffic", f"groups that cross nodes or PCIe, no tp_overlap, {_WAITING}"),
    "context": ("context-parallel traffic", f"{_LINK}, uneven documents, {_WAITING}"),
    "expert": ("expert traffic", f"uneven routing (give routing.loads), no DeepEP, or {_LINK}"),
    "data": ("data-parallel traffic", f"overlap that is switched off, {_LINK}, {_WAITING}"),
    "pipeline": (
        "pipeline sends and waits",
        "uneven stages (try `balance`), or a slow device in another stage",
    ),
    "copy": ("copies to and from the host", "memory that is not pinned, or a shared or slower host link"),
    "idle": (
        "idle",
        "the data loader, a host that issues kernels too slowly, calls such as .item() that wait for the "
        "device, garbage collection, or the profiler itself",
    ),
}
"""Each part's label, and the usual causes of its being slower than predicted."""
_IF_FASTER = "the job lacks something that the run has, such as packed documents, fp8, an overlap or a fusion"


class ProfileReport(Report):
    def __init__(
        self, title: str, measured_s: dict[str, float], predicted_s: dict[str, float], stage: int, steps: int
    ) -> None:
        self._title = title
        self._parts = [
            {
                "part": part,
                "measured_s": time_s,
                "predicted_s": predicted_s[part],
                "gap_s": time_s - predicted_s[part],
            }
            for part, time_s in measured_s.items()
            if time_s or predicted_s[part]
        ]
        gaps_s = {part: time_s - predicted_s[part] for part, time_s in measured_s.items()}
        largest = sorted(gaps_s, key=lambda part: -abs(gaps_s[part]))[:MOST_GAPS]
        self.record = {
            "kind": "profile",
            "stage": stage,
            "steps": steps,
            "measured_step_time_s": sum(measured_s.values()),
            "step_time_s": sum(predicted_s.values()),
            "parts": self._parts,
            "gaps": [
                {
                    "part": part,
                    "gap_s": gaps_s[part],
                    "causes": _PARTS[part][1] if gaps_s[part] > 0 else _IF_FASTER,
                }
                for part in largest
                if abs(gaps_s[part]) >= LEAST_GAP * sum(measured_s.values())
            ],
        }

    def metrics(self) -> dict[str, float | None]:
        totals = {name: self.record[name] for name in ("measured_step_time_s", "step_time_s")}
        return totals | {f"gap_s.{row['part']}": row["gap_s"] for row in self.record["parts"]}

    def write(self, folder: Path, draws: bool) -> list[Path]:
        write_csv(folder / "profile.csv", self._parts)
        if draws:
            from sweep.report.plots import figure, grouped_bars  # matplotlib takes half a second to import

            rows = self.record["parts"]
            bars_s = {name: [row[f"{name}_s"] for row in rows] for name in ("measured", "predicted")}
            with figure(folder / "profile.png", self._title, height_in=1.6 + 0.45 * len(rows)) as drawn:
                axes = drawn.add_subplot(
                    xlabel="Seconds in a step. Traffic counts only while no kernel runs."
                )
                grouped_bars(axes, [_PARTS[row["part"]][0] for row in rows], bars_s)
        return [folder / "profile.csv", *[folder / "profile.png"] * draws]

    def print(self) -> None:
        record = self.record
        times_s = [(_PARTS[row["part"]][0], row["measured_s"], row["predicted_s"]) for row in record["parts"]]
        rows = [
            {
                "part": label,
                "measured s": f"{real_s:.3f}",
                "predicted s": f"{ours_s:.3f}",
                "gap s": f"{real_s - ours_s:+z.3f}",
            }
            for label, real_s, ours_s in [
                *times_s,
                ("step", record["measured_step_time_s"], record["step_time_s"]),
            ]
        ]
        print_table(self._title, rows)
        for gap in record["gaps"]:
            way = "more" if gap["gap_s"] > 0 else "less"
            size = f"{abs(gap['gap_s']):.3g} s {way} than predicted"
            say(f"{_PARTS[gap['part']][0]}: {size}. Usual causes: {gap['causes']}.", wrap=True)
        if not record["gaps"]:
            say(f"No part is off by {LEAST_GAP:.0%} of the step.")
