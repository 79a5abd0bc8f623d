import shutil
import threading
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

from simlib.pipeline.record import record_step
from simlib.pipeline.timeline import pipeline_named
from simlib.spec.parallelism import Parallelism
from simlib.spec.result import Result, StageReport
from sweep import load_job
from sweep.report.records import Entry
from sweep.tracking import TrackingSettings


@dataclass(frozen=True)
class EqualStages:
    count: int
    report: StageReport

    def stages(self):
        return [self.report] * self.count

    def experts(self):
        return None

    def gemms(self):
        return []

    def pipeline(self):
        ones = np.ones(self.count)
        times = np.outer([1.0, 1, 1, 0, 0], ones)
        return record_step(pipeline_named("1f1b", self.count, 1, 4), times, 0 * ones, ones, ones)


@pytest.fixture(scope="session")
def entry_job():
    return load_job("hardware=a100", "devices=64")


@pytest.fixture
def make_entry(entry_job):
    """Make an entry with a chosen step time and status, for tests of what is done with results."""

    def make(step_time_s=2.0, status="ok", varied=None, overrides=("hardware=a100", "devices=64"), **knobs):
        layout = Parallelism.filled(**knobs)
        if status == "invalid":
            result = Result(
                status=status, reason="kp2=3 does not divide [bold]32[/bold] heads", parallelism=layout
            )
        else:
            time_s = {
                "compute": 0.75 * step_time_s,
                "expert_comm": 0.0,
                "pipeline_bubble": 0.25 * step_time_s,
            }
            memory_gib = {"weights": 20.0, "activations": 70.0 if status == "oom" else 30.5}
            result = Result(
                status=status,
                reason="needs 90 GiB of 80" if status == "oom" else None,
                parallelism=layout,
                dp=64 // (layout.kp1 * layout.kp2 * layout.pp),
                microbatches=16,
                step_time_s=step_time_s,
                tokens_per_s=2**22 / step_time_s,
                mfu=0.5 / step_time_s,
                peak_memory_gib=sum(memory_gib.values()),
                params=8_030_261_248,
                active_params=8_030_261_248,
                breakdown_s=time_s,
                memory_gib=memory_gib,
                detail=EqualStages(layout.pp, StageReport(layers=8, time_s=time_s, memory_gib=memory_gib)),
            )
        return Entry(result, tuple(overrides), "devices: 64\n", varied or {}, job=entry_job)

    return make


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """An MLflow store that is made once, because that takes seconds."""
    from sweep.tracking.store import create_database

    folder = tmp_path_factory.mktemp("store")
    create_database(folder / "mlflow.db", folder / "artifacts")
    return folder / "mlflow.db"


@pytest.fixture
def store(empty_database, tmp_path, monkeypatch):
    """Work in a folder whose default MLflow store exists already, and return that store."""
    from sweep.tracking.store import Store

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (tmp_path / "outputs").mkdir(exist_ok=True)
    shutil.copy(empty_database, tmp_path / "outputs")
    return Store(TrackingSettings())


@pytest.fixture
def tracking_server(store, monkeypatch):
    """Return a function that serves ``store`` with MLflow's own server on loopback, and returns its address.

    The function's argument sees each request's path first, and hangs up on it by returning True.
    """
    # Otherwise a request imports this, and the command under test prints its deprecation warning.
    with warnings.catch_warnings(action="ignore"):
        import mlflow.server.fastapi_app  # noqa: F401
    from mlflow.server import app, handlers
    from werkzeug.serving import WSGIRequestHandler, make_server

    monkeypatch.setattr(handlers, "_tracking_store", store.client._tracking_client.store)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    store.experiment_id("shardsweep")
    servers = []

    def serve(hangs_up=lambda path: False):
        class Handler(WSGIRequestHandler):
            def run_wsgi(self):
                self.close_connection = True
                if not hangs_up(self.path):
                    super().run_wsgi()

            def log(self, *_):
                pass

        servers.append(server := make_server("127.0.0.1", 0, app, threaded=True, request_handler=Handler))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        return f"http://127.0.0.1:{server.port}"

    yield serve
    for server in servers:
        server.shutdown()
