"""The answer of ``size``, beside the sizes next to it."""

from pathlib import Path

from sweep.config.keys.size_keys import Keys
from sweep.config.request import Request
from sweep.files import write_text
from sweep.report.answer import Answer
from sweep.report.artifacts import RECOMMENDED, next_command, write_entry
from sweep.report.base import Report
from sweep.report.launch import write_launch
from sweep.report.records import Entry
from sweep.report.sizing import draw_sizing, print_sizing, write_sizing
from sweep.report.summary import print_recommendation
from sweep.report.terminal import say


class CapacityReport(Report):
    def __init__(self, request: Request[Keys], chosen: Entry, entries: list[Entry]) -> None:
        """``request`` has the chosen size, and ``entries`` are that and its neighbours, smallest first."""
        self._request, self._chosen, self._entries, self._next = request, chosen, entries, ""
        figures = chosen.run_figures()
        self.record = {
            "devices": request.job.devices,
            "seq_len": request.job.train.seq_len,
            "global_batch": request.job.train.global_batch,
            "days": figures.get("days"),
            "cost": figures.get("cost"),
            "best": chosen.record(),
            "sizes": [entry.record() | {"varied": entry.varied} for entry in entries],
        }

    def metrics(self) -> dict[str, float | None]:
        return {name: self.record[name] for name in ("devices", "seq_len")} | self._chosen.figures()

    def write(self, folder: Path, draws: bool) -> list[Path]:
        write_entry(self._chosen, folder / RECOMMENDED)
        write_text(folder / "job.yaml", self._chosen.job_yaml)
        paths = write_launch(self._request, self._chosen.result, folder)
        self._next = next_command(folder, paths)
        plot = draw_sizing(self._entries, self._chosen, folder) if draws else None
        return [folder / "job.yaml", *paths, write_sizing(self._entries, folder), *filter(None, [plot])]

    def print(self) -> None:
        keys, job = self._request.keys, self._request.job
        cluster = f"{job.devices:,} × {job.hardware.name}"
        nodes = f"{cluster}, at {job.hardware.devices_per_node} a node"
        if keys.longest:
            headline = f"The longest sequence on {cluster} has {job.train.seq_len:,} tokens."
        else:
            headline = f"The smallest cluster that {keys.goal} is {nodes}."
        say(f"{headline}\n", style="bold", wrap=True)
        print_recommendation(Answer("", self._entries, self._chosen, None, self._entries), self._next)
        print_sizing(self._entries)
