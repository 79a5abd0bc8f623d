"""Find the MLflow store and its experiment, and create them safely."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy.exc import SQLAlchemyError

from simlib.spec.errors import InputError
from sweep.config.tracking import TrackingSettings
from sweep.files import replacing
from sweep.passwords import without_passwords
from sweep.tracking.run import StoreError

_SQLITE = "sqlite:///"


def uri_of(settings: TrackingSettings) -> str:
    """Return the store's address. The path of an SQLite file is made absolute."""
    uri = settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}outputs/mlflow.db"
    if not uri.startswith(_SQLITE):
        return uri
    name, mark, options = uri.removeprefix(_SQLITE).partition("?")
    return f"{_SQLITE}{os.path.realpath(os.path.expanduser(name))}{mark}{options}"  # noqa: PTH111 (it cannot fail)


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


class Store:
    """An open store. Its paths are absolute, so a change of working folder does no harm."""

    def __init__(self, settings: TrackingSettings) -> None:
        self.uri = uri_of(settings)
        self.is_server = is_server(self.uri)
        self._artifacts = Path("outputs/artifacts").resolve()
        with self.explaining():
            if self.uri.startswith(_SQLITE):
                database = Path(self.uri.removeprefix(_SQLITE).partition("?")[0])
                self._artifacts = database.with_name("artifacts")
                create_database(database, self._artifacts)
            self.client = MlflowClient(self.uri)

    def experiment_id(self, name: str) -> str:
        """Return an experiment's id, creating it unless it exists or another process just did."""
        with self.explaining():
            if self.client.get_experiment_by_name(name) is None:
                try:
                    return self.client.create_experiment(
                        name, None if self.is_server else self._artifacts.as_uri()
                    )
                except MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":
                        raise
            experiment = self.client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage != "active":
            raise InputError(
                f"tracking.experiment: {name!r} was deleted in MLflow; "
                "choose another name, or bring it back with `mlflow experiments restore`"
            )
        return str(experiment.experiment_id)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn a failure of the store, or a missing database driver, into one line without a password."""
        try:
            yield
        except (MlflowException, SQLAlchemyError, OSError, ImportError) as error:
            earlier: BaseException | None = error
            while earlier := earlier and earlier.__context__:
                if isinstance(earlier, KeyboardInterrupt):  # which broke off a transaction
                    raise earlier from None
            cause = without_passwords(str(error)).strip().partition("\n")[0][:300]
            mend = "Set another tracking.uri, or tracking=none"
            if "out-of-date database schema" in cause:
                cause = "another version of MLflow made it"
                mend = f"If an older one, back it up and run: mlflow db upgrade {shlex.quote(self.uri)}"
            raise StoreError(
                without_passwords(f"cannot use the MLflow store {self.uri}: {cause}\n{mend}")
            ) from None


def create_database(path: Path, artifacts: Path) -> None:
    """Create an SQLite store unless it exists.

    MLflow's own creation takes seconds, and leaves a broken file if it is killed or if two
    processes do it at once. So one process builds the file under another name, and renames it.
    """
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if not path.exists():
            with replacing(path) as draft:
                store = SqlAlchemyStore(f"{_SQLITE}{draft}", artifacts.as_uri())  # type: ignore[no-untyped-call]
                store.engine.dispose()
