"""What a command can tell its run."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from simlib.spec.errors import InputError
from sweep.report.records import Entry


class StoreError(InputError):
    """The store cannot be reached, read or written."""


class Run:
    """A run that records nothing, as under ``tracking=none``. ``MlflowRun`` does the recording."""

    id: str | None = None
    """What ``sweep.tracking.compare_link`` takes."""

    def log(
        self,
        child: str | None = None,
        params: Mapping[str, object] | None = None,
        metrics: Mapping[str, float | None] | None = None,
        tags: Mapping[str, str] | None = None,
        files: Iterable[Path] = (),
    ) -> None:
        """Record these in the run itself, or in a finished child of that name. Only finite metrics count."""

    def log_entry(self, entry: Entry, folder: Path, child: str | None = None) -> None:
        """Record a layout, with the files in its folder."""

    def log_child(self, entry: Entry, folder: Path) -> None:
        self.log_entry(entry, folder, entry.name())

    def compare_link(self, metric: str = "step_time_s") -> str | None:
        """Return the page that compares the best ten children, if any child fits in memory."""
        return None


def files_in(folder: Path) -> list[Path]:
    """Return the files at a folder's top level. Chakra traces can take gigabytes, and are left out."""
    return sorted(path for path in folder.glob("[!.]*") if path.is_file() and path.suffix != ".et")
