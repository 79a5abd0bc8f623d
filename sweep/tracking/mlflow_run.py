"""A run in MLflow, written through the client so that no global "active run" is involved."""

import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from mlflow.entities import Metric, Param, RunTag

from simlib.spec.errors import InputError
from sweep.report.records import Entry
from sweep.tracking.columns import metrics_of, params_of, tags_of
from sweep.tracking.links import comparison
from sweep.tracking.run import Run
from sweep.tracking.settings import MAX_KEY_LENGTH, MAX_NAME_LENGTH, TrackingSettings, without_passwords
from sweep.tracking.store import Store


class MlflowRun(Run):
    """A run that has begun. Use it inside ``ending``."""

    id: str

    def __init__(self, settings: TrackingSettings, default_name: str, study: str | None = None) -> None:
        self._store = Store(settings)
        self._client = self._store.client
        self._experiment_id = self._store.experiment_id(settings.experiment)
        self._tags = settings.tags
        self._study, name = study, settings.run_name or default_name
        if study is None:
            self.id, self.is_new = self._begin(name, {}), True
            return
        of_study = f"tags.study = '{study}'"
        created = None if self._find(of_study) else self._begin(name, {"study": study})
        self.id = self._find(of_study)[0]  # of two workers that start together, the first
        self.is_new = self.id == created
        with self._store.explaining():
            if created and not self.is_new:
                self._client.set_terminated(created, "KILLED")
                self._client.delete_run(created)
            self._client.update_run(self.id, "RUNNING")

    def close_stale_children(self) -> None:
        """Once a study has all its trials, a child that still runs belongs to a worker that was killed."""
        for child_id in self._children("attributes.status = 'RUNNING'") if self._study else ():
            self._end(child_id, "KILLED")

    def _children(self, condition: str) -> list[str]:
        return self._find(f"tags.mlflow.parentRunId = '{self.id}' and {condition}")

    def _find(self, condition: str) -> list[str]:
        with self._store.explaining():
            runs = self._client.search_runs(
                [self._experiment_id], condition, order_by=["attributes.start_time ASC"]
            )
        return [run.info.run_id for run in runs]

    @contextmanager
    def ending(self, run_id: str) -> Iterator[None]:
        """End this run, or a child of it, with the status that the block earns."""
        try:
            yield
        except BaseException as error:
            with suppress(InputError):  # the store's failure must not hide the first one
                self._end(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        self._end(run_id, "FINISHED")

    def log_params(self, params: Mapping[str, object]) -> None:
        self._log(self.id, params=params)

    def log_metrics(self, metrics: Mapping[str, float | None]) -> None:
        self._log(self.id, metrics=metrics)

    def log_entry(self, entry: Entry, folder: Path) -> None:
        self._log_layout(self.id, entry, folder)

    def log_child(self, entry: Entry, folder: Path) -> None:
        if self._study and self._children(
            f"attributes.run_name = '{entry.name()}' and attributes.status = 'FINISHED'"
        ):
            return  # its worker was killed just after logging it
        child_id = self._begin(entry.name(), {"mlflow.parentRunId": self.id})
        with self.ending(child_id):
            self._log_layout(child_id, entry, folder)

    def log_point(
        self,
        name: str,
        status: str,
        params: Mapping[str, object],
        metrics: Mapping[str, float | None],
        folder: Path,
    ) -> None:
        child_id = self._begin(name, {"mlflow.parentRunId": self.id, "status": status})
        with self.ending(child_id):
            self._log(child_id, params=params, metrics=metrics)
            self._upload(child_id, _files_in(folder))

    def log_files(self, files: Path | Iterable[Path]) -> None:
        if isinstance(files, Path):
            files = _files_in(files) if files.is_dir() else [files]
        self._upload(self.id, files)

    def compare_link(self, metric: str = "step_time_s") -> str | None:
        return comparison(self._store, [self.id], metric)

    def _begin(self, name: str, tags: dict[str, str]) -> str:
        with self._store.explaining():
            run = self._client.create_run(
                self._experiment_id, tags=self._tags | tags, run_name=name[:MAX_NAME_LENGTH]
            )
        return str(run.info.run_id)

    def _end(self, run_id: str, status: str) -> None:
        with self._store.explaining():
            self._client.set_terminated(run_id, status)

    def _log_layout(self, run_id: str, entry: Entry, folder: Path) -> None:
        self._log(run_id, params=params_of(entry), metrics=metrics_of(entry), tags=tags_of(entry))
        self._upload(run_id, _files_in(folder))

    def _log(
        self,
        run_id: str,
        *,
        params: Mapping[str, object] = {},
        metrics: Mapping[str, float | None] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        """Send everything in one batch, which is several times faster than value by value."""
        now_ms = int(time.time() * 1000)
        finite = {key: value for key, value in metrics.items() if value is not None and math.isfinite(value)}
        with self._store.explaining():
            self._client.log_batch(
                run_id,
                [Metric(_key(key), value, now_ms, 0) for key, value in finite.items()],
                [Param(_key(key), without_passwords(str(value))) for key, value in params.items()],
                [RunTag(key, without_passwords(value)) for key, value in tags.items()],
            )

    def _upload(self, run_id: str, files: Iterable[Path]) -> None:
        with self._store.explaining():
            for path in files:
                self._client.log_artifact(run_id, str(path))


def _files_in(folder: Path) -> list[Path]:
    """Chakra traces can take gigabytes, and stay in the folder."""
    files = (path for path in folder.iterdir() if path.is_file() and path.suffix != ".et")
    return sorted(path for path in files if not path.name.startswith("."))


def _key(name: str) -> str:
    """Return a name that MLflow takes.

    >>> _key("+hardware.peak_tflops[0]")
    'hardware.peak_tflops_0_'
    """
    return re.sub(r"[^\w\-. ]", "_", name.lstrip("+~."))[:MAX_KEY_LENGTH]
