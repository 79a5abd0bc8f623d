"""A run in MLflow that outlives its store: after the first failure, it goes to a backlog on disk."""

import math
import re
import shlex
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from simlib.spec.errors import InputError
from sweep.config.tracking import BACKLOGS, MAX_KEY_LENGTH, TrackingSettings
from sweep.passwords import without_passwords
from sweep.report.records import Entry
from sweep.tracking.backlog import Batch, Head, Status, write_batch, write_head
from sweep.tracking.columns import metrics_of, params_of, tags_of
from sweep.tracking.links import comparison, run_page
from sweep.tracking.run import Run, StoreError, files_in
from sweep.tracking.store import Store, is_server, uri_of
from sweep.tracking.writer import Writer


class MlflowRun(Run):
    """Use it inside ``running``."""

    def __init__(
        self,
        settings: TrackingSettings,
        default_name: str,
        params: Mapping[str, object],
        study: str | None,
        is_answered: bool = False,
    ) -> None:
        self._uri = uri_of(settings)
        self._head = Head(
            experiment=settings.experiment,
            name=settings.run_name or default_name,
            params=_texts(params),
            tags={key: without_passwords(value) for key, value in settings.tags.items()},
            study=study,
        )
        self._batches: list[Batch] = []
        self._backlog = BACKLOGS.absolute() / uuid4().hex
        self._writer: Writer | None = None
        try:
            self._store = Store(settings)
            self._writer = Writer(self._store, self._head)
            self.id = self._head.run_id = self._writer.id
        except StoreError as error:
            if not (
                is_answered or is_server(self._uri)
            ):  # a server may have left since the grid began, and may come back
                raise
            self._start_backlog(error)

    @contextmanager
    def running(self) -> Iterator[None]:
        """End the run with the status that the block earns."""
        try:
            if self._writer:
                with self._or_backlog():
                    self._writer.send_params()
            yield
        except BaseException as error:
            with suppress(InputError):  # a full disk must not hide the first failure
                self._end("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        self._end("FINISHED")

    def log(
        self,
        child: str | None = None,
        params: Mapping[str, object] | None = None,
        metrics: Mapping[str, float | None] | None = None,
        tags: Mapping[str, str] | None = None,
        files: Iterable[Path] = (),
    ) -> None:
        paths = tuple(str(path.absolute()) for path in files)
        batch = Batch(
            child=child, params=_texts(params), metrics=_finite(metrics), tags=_texts(tags), files=paths
        )
        self._batches.append(batch)
        if self._writer is None:
            write_batch(self._backlog, len(self._batches) - 1, batch)
            return
        with self._or_backlog():
            self._writer.send(batch)

    def log_entry(self, entry: Entry, folder: Path, child: str | None = None) -> None:
        self.log(child, params_of(entry), metrics_of(entry), tags_of(entry), files_in(folder))

    def link_best(self, metric: str, lead: str = "", parents: Sequence[str] = ()) -> None:
        if self._writer:
            self.link = run_page(self._store, self._writer.experiment_id, self._writer.id)
            if link := comparison(self._store, parents or [self._writer.id], metric):
                self.log(tags={"mlflow.note.content": f"{lead}[Compare the best]({link})"})

    def _end(self, status: Status) -> None:
        self._head.status = status
        if self._writer is None:
            write_head(self._backlog, self._head)
            return
        with self._or_backlog():
            self._writer.end(status, tidy=bool(self._head.study) or status != "FINISHED")

    @contextmanager
    def _or_backlog(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._start_backlog(error)

    def _start_backlog(self, error: StoreError) -> None:
        """Keep the whole run, so that it can also go to another store."""
        for number, batch in enumerate(self._batches):
            write_batch(self._backlog, number, batch)
        write_head(self._backlog, self._head)
        self._writer = self.id = None
        command = shlex.join(["shardsweep", "log", f"tracking.uri={without_passwords(self._uri)}"])
        cause = str(error).partition("\n")[0]
        warnings.warn(f"{cause}\nThe run is kept in {BACKLOGS}. To log it later: {command}", stacklevel=1)


def _texts(values: Mapping[str, object] | None) -> dict[str, str]:
    return {_key(key): without_passwords(str(value)) for key, value in (values or {}).items()}


def _finite(metrics: Mapping[str, float | None] | None) -> dict[str, float]:
    return {_key(key): float(n) for key, n in (metrics or {}).items() if n is not None and math.isfinite(n)}


def _key(name: str) -> str:
    """Return a name that MLflow takes.

    >>> _key("+hardware.peak_tflops[0]")
    'hardware.peak_tflops_0_'
    """
    return re.sub(r"[^\w\-. ]", "_", name.lstrip("+~."))[:MAX_KEY_LENGTH]
