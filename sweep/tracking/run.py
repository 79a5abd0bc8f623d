"""What a command can tell its run."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from simlib.spec.errors import InputError
from sweep.report.answer import Answer
from sweep.report.names import layout_name
from sweep.report.records import Entry, prefixed
from sweep.tracking.columns import name_of


class StoreError(InputError):
    """The store cannot be reached, read or written."""


class Run:
    """A run that records nothing, as under ``tracking=none``. ``MlflowRun`` does the recording."""

    id: str | None = None
    link: str | None = None
    """The run's page, once it has an answer."""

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
        self.log_entry(entry, folder, name_of(entry))

    def log_answer(
        self,
        answer: Answer,
        metrics: Mapping[str, float | None],
        files: Iterable[Path],
        parents: Sequence[str] = (),
    ) -> None:
        """Record the recommendation. ``parents`` are the runs of a grid's searches."""
        entry, tags, lead = answer.recommended, {}, ""
        if entry:
            tags = {"recommended": entry.name()}
            metrics = {**metrics, **prefixed("recommended", entry.figures())}
            lead = f"Recommended: `{layout_name(entry.result.parallelism)}`. "
        if answer.why_not_fastest:
            tags["why_not_fastest"] = answer.why_not_fastest
        self.log(metrics=metrics, tags=tags, files=files)
        self.link_best("step_time_s", lead, parents)

    def link_best(self, metric: str, lead: str = "", parents: Sequence[str] = ()) -> None:
        """Set ``link``, and have that page link to a comparison of the best children of it or of others."""


def files_in(folder: Path) -> list[Path]:
    """Return the files at a folder's top level. Chakra traces can take gigabytes, and are left out."""
    return sorted(path for path in folder.glob("[!.]*") if path.is_file() and path.suffix != ".et")
