"""Record runs in MLflow, which is imported only when something is recorded."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sweep.config.tracking import TrackingSettings
from sweep.tracking.run import Run

__all__ = ["Run", "TrackingSettings", "open_run"]

# MLflow reads these when it is imported, and the UI's process inherits them.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # it prints a traceback for each error it raises
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # its own 7 wait four minutes for a dead server
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")  # seconds, for a server that has fallen silent


@contextmanager
def open_run(
    settings: TrackingSettings,
    default_name: str,
    params: Mapping[str, object],
    study: str | None = None,
    is_answered: bool = False,
) -> Iterator[Run]:
    """Yield a new run. It ends FINISHED, KILLED on Ctrl-C, or FAILED on any other exception.

    All runs and workers of one ``study`` share a run. If the command ``is_answered`` already, a store that
    cannot be used is only a warning, and the run is kept for ``log``.
    """
    sys.stdout.flush()  # an answer must not wait for MLflow
    if settings.name == "none":
        yield Run()
        return
    from sweep.tracking.mlflow_run import MlflowRun

    run = MlflowRun(settings, default_name, params, study, is_answered)
    with run.running():
        yield run
