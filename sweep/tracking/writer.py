"""Write one run and its children through MLflow's client, so that no global "active run" is involved."""

import random
import time
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlflow.entities import Metric, Param, RunInfo, RunTag

from sweep.config.tracking import MAX_NAME_LENGTH
from sweep.processes import has_ended, host_mark, process_mark
from sweep.tracking.backlog import Batch, Head, Status, read_backlog, remove_backlog
from sweep.tracking.run import StoreError
from sweep.tracking.store import Store

PROCESS_TAG = "process"
CLAIM_LASTS_S = 60
"""An older claim is that of a worker on another machine which died."""
RETRY_S = 0.5
MAX_RUNS = 50_000
"""The most that MLflow returns from one search."""


class Writer:
    """A run that has begun: the one that the head names, its study's, or else a new one."""

    def __init__(self, store: Store, head: Head, backlog: str | None = None) -> None:
        self._store, self._client, self._head = store, store.client, head
        self.experiment_id = store.experiment_id(head.experiment)
        with store.explaining():
            self._end_abandoned()
            finished = f"tags.study = '{head.study}' and attributes.status = 'FINISHED'"
            self.was_finished = bool(head.study and self._find(finished))
            """Whether another command has already brought the run's study to its end."""
            if head.run_id and self._find(f"attributes.run_id = '{head.run_id}'"):
                self.id = head.run_id
            elif head.study:
                self.id = self._shared("study", head.study)
            else:
                self.id = self._shared("backlog", backlog) if backlog else self._begin(head.name, {})

    def send_params(self) -> None:
        """A param cannot change, so a study keeps those of its first command."""
        with self._store.explaining():
            if not self._client.get_run(self.id).data.params:
                with suppress(*([StoreError] if self._head.study else [])):  # another worker was faster
                    self.send(Batch(params=self._head.params))

    def send(self, batch: Batch) -> None:
        with self._store.explaining():
            if batch.child is None:
                self._fill(self.id, batch)
                return
            child_id = self._begin(batch.child, batch.tags | {"mlflow.parentRunId": self.id})
            self._fill(child_id, replace(batch, tags={}))
            self._client.set_terminated(child_id, "FINISHED")
            if self._head.study:  # a worker died just after logging this trial, or two proved one winner
                for twin in self._children("FINISHED", f" and attributes.run_name = '{batch.child}'")[1:]:
                    self._client.delete_run(twin.run_id)

    def end(self, status: Status, tidy: bool) -> None:
        """If ``tidy``, first end the children that were cut short."""
        with self._store.explaining():
            for child in self._children("RUNNING") if tidy else ():
                self._client.set_terminated(child.run_id, "KILLED")
            self._client.set_terminated(self.id, status)

    def finished_children(self) -> Counter[str | None]:
        with self._store.explaining():
            return Counter(child.run_name for child in self._children("FINISHED"))

    def _shared(self, tag: str, value: str) -> str:
        """Return the one run with this tag, and begin it if there is none.

        A worker first stores a claim, and then looks for others. Of two at once, at least one sees the other
        and withdraws. Only a claim that was seen to be alone gets the tag.
        """
        while not (found := self._find(f"tags.{tag} = '{value}'")):
            claim = self._begin(self._head.name, {f"claim_{tag}": value})
            since_ms = int((time.time() - CLAIM_LASTS_S) * 1000)
            claims = self._find(f"tags.claim_{tag} = '{value}' and attributes.start_time > {since_ms}")
            rivals = [each for each in claims if each.run_id != claim and each.status == "RUNNING"]
            if not (rivals or self._find(f"tags.{tag} = '{value}'")):
                self._client.set_tag(claim, tag, value)
                return claim
            self._client.set_terminated(claim, "KILLED")
            self._client.delete_run(claim)
            time.sleep(random.uniform(0, RETRY_S))
        self._client.update_run(found[0].run_id, "RUNNING")
        self._client.set_tag(found[0].run_id, PROCESS_TAG, process_mark())
        return str(found[0].run_id)

    def _end_abandoned(self) -> None:
        """End as KILLED the runs that a process of this machine left running when it was killed."""
        condition = f"attributes.status = 'RUNNING' and tags.{PROCESS_TAG} LIKE '{host_mark()}-%'"
        for run in self._client.search_runs([self.experiment_id], condition):
            if has_ended(run.data.tags[PROCESS_TAG]):
                self._client.set_terminated(run.info.run_id, "KILLED")

    def _children(self, status: Status, more: str = "") -> list[RunInfo]:
        return self._find(f"tags.mlflow.parentRunId = '{self.id}' and attributes.status = '{status}'{more}")

    def _find(self, condition: str) -> list[RunInfo]:
        runs = self._client.search_runs(
            [self.experiment_id], condition, max_results=MAX_RUNS, order_by=["attributes.start_time ASC"]
        )
        return [run.info for run in runs]

    def _begin(self, name: str, tags: dict[str, str]) -> str:
        run = self._client.create_run(
            self.experiment_id,
            tags=self._head.tags | tags | {PROCESS_TAG: process_mark()},
            run_name=name[:MAX_NAME_LENGTH],
        )
        return str(run.info.run_id)

    def _fill(self, run_id: str, batch: Batch) -> None:
        """Send all values in one call, which is several times faster than one by one."""
        now_ms = int(time.time() * 1000)
        self._client.log_batch(
            run_id,
            [Metric(key, value, now_ms, 0) for key, value in batch.metrics.items()],
            [Param(key, value) for key, value in batch.params.items()],
            [RunTag(key, value) for key, value in batch.tags.items()],
        )
        for path in batch.files:
            self._client.log_artifact(run_id, path)


def send_backlog(store: Store, folder: Path, experiment: str | None = None) -> tuple[Head, int]:
    """Complete a run from its backlog. Return its head, and how many children were added.

    Doing so again repeats nothing, so the backlog of a command that may still be running is left in place.
    """
    head, batches = read_backlog(folder)
    head.experiment = experiment or head.experiment
    writer = Writer(store, head, backlog=folder.resolve().name)
    head.run_id, added = writer.id, 0
    writer.send_params()
    there = writer.finished_children()
    for batch in batches:
        if batch.child and there[name := batch.child[:MAX_NAME_LENGTH]] > 0:
            there[name] -= 1
            continue
        files = tuple(path for path in batch.files if Path(path).is_file())
        if gone := sorted(set(batch.files) - set(files)):
            warnings.warn(f"files in {Path(gone[0]).parent} are gone, and are not logged", stacklevel=1)
        writer.send(replace(batch, files=files))
        added += batch.child is not None
    writer.end(
        "FINISHED" if writer.was_finished else "KILLED" if head.status == "RUNNING" else head.status,
        tidy=True,
    )
    if head.status != "RUNNING":
        remove_backlog(folder)
    return head, added
