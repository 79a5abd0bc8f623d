"""Run MLflow's own UI on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException

from simlib.spec.errors import InputError
from sweep.config.tracking import UI_PORT, TrackingSettings
from sweep.passwords import without_passwords
from sweep.report.terminal import note
from sweep.tracking.links import runs_table
from sweep.tracking.store import Store

HOST = "127.0.0.1"
START_LIMIT_S = 120
STOP_LIMIT_S = 10


def serve(settings: TrackingSettings, port: int = UI_PORT) -> None:
    """Print the link to the experiment's runs, and serve them until Ctrl-C or SIGTERM."""
    store = Store(settings)
    experiment_id = store.experiment_id(settings.experiment)
    link = runs_table(store, experiment_id, port)
    note(f"The store is {without_passwords(store.uri)}")
    with store.explaining():
        if not store.client.search_runs([experiment_id], max_results=1):
            mend = "start `shardsweep ui` in the folder where you searched, or set tracking.uri"
            note(f"It has no runs of experiment {settings.experiment}, so its page is empty.", wrap=True)
            note(f"To see earlier runs, {mend}.", wrap=True)
    if store.is_server:
        note("The tracking server has its own UI:")
        print(link)
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), running_ui(store, port) as process:
            if port != UI_PORT:
                note(f"In the links that searches and grids print, change port {UI_PORT} to {port}.")
            note("MLflow is ready; Ctrl-C stops it.")
            print(link, flush=True)
            if status := process.wait():
                raise InputError(f"the MLflow UI stopped with status {status}; start it again")
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def running_ui(store: Store, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the UI's process once it answers, and stop it afterwards."""
    _check_free(port)
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    environment = os.environ | {
        "MLFLOW_BACKEND_STORE_URI": store.uri,  # not an argument, which other users could read
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",  # by default a remote address
        "PATH": "",  # on finding docker, MLflow would contact its daemon to remove stopped sandboxes
    }
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            if not _comes_up(process, port):
                log.seek(0)
                last_line = log.read().strip().rpartition("\n")[2]
                raise InputError(f"the MLflow UI did not start: {without_passwords(last_line)}")
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_LIMIT_S)
            process.kill()


def _check_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(
            f"port={port} is busy or barred ({cause}); stop what uses it, or choose another"
        ) from None


def _comes_up(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + START_LIMIT_S
    while process.poll() is None and time.monotonic() < deadline:
        connection = HTTPConnection(HOST, port, timeout=5)
        with suppress(OSError, HTTPException):
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return True
        connection.close()
        time.sleep(0.2)
    return False
