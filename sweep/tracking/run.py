"""What a command can tell its run."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from sweep.report.records import Entry


class Run:
    """A run that records nothing, as under ``tracking=none``. ``MlflowRun`` does the recording."""

    id: str | None = None
    """What ``sweep.tracking.compare_link`` takes."""

    def log_entry(self, entry: Entry, folder: Path) -> None:
        """Record a layout, with the files in its folder, in this run itself."""

    def log_child(self, entry: Entry, folder: Path) -> None:
        """Record a layout, with the files in its folder, as a finished child of this run."""

    def log_point(
        self,
        name: str,
        status: str,
        params: Mapping[str, object],
        metrics: Mapping[str, float | None],
        folder: Path,
    ) -> None:
        """Record a grid's point that is no layout, with the files in its folder, as a finished child."""

    def log_files(self, files: Path | Iterable[Path]) -> None:
        """Record some files, or those at the top level of a folder."""

    def log_metrics(self, metrics: Mapping[str, float | None]) -> None:
        """Record the numbers that are finite."""

    def compare_link(self, metric: str = "step_time_s") -> str | None:
        """Return the page that compares the best ten children, if any child fits in memory."""
        return None
