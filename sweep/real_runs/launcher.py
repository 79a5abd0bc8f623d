"""Running the user's launcher on a run's folder, and reading the log that it leaves there."""

import fcntl
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from simlib.formats.limits import LOG_BYTES
from simlib.formats.measured.training_log import Measured, measured_in
from simlib.spec.errors import InputError

LOG_FILE = "train.log"
GRACE_S = 10
"""Between asking a launcher's processes to end, so that they can cancel a job, and killing them."""
POLL_S = 0.2


class Ending(NamedTuple):
    """How a real run ended. One that failed or ran out of memory has no step time."""

    measured: Measured
    failure: str | None = None


def launch(launcher: Path, folder: Path, timeout_s: float) -> Ending:
    """Run the launcher in a process group of its own, all of which ends with it, whatever happens.

    It writes straight into the log, so nothing is lost if this process is killed. It also inherits a lock on
    that file, by which ``recover`` tells whether it is still running.
    """
    with (folder / LOG_FILE).open("wb") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        try:
            process = subprocess.Popen(
                [launcher, folder], stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        except OSError as error:
            mend = "a script needs a first line such as #!/usr/bin/env bash"
            raise InputError(f"launcher={launcher} cannot be run: {error.strerror}; {mend}") from None
    try:
        with _termination_as_interrupt():
            status = process.wait(timeout_s)
        failure = f"the launcher ended with status {status}" if status else None
    except subprocess.TimeoutExpired:
        failure = f"the launcher was ended after timeout_s={timeout_s:g}"
    finally:
        _end_group(process)
    return _ending(folder, failure)


def recover(folder: Path, timeout_s: float) -> Ending:
    """Return the ending of a run that an earlier command started. Wait for it, if it is still running."""
    if not (folder / LOG_FILE).is_file():
        return Ending(Measured(), "it was interrupted, and its log is gone")
    deadline = time.monotonic() + timeout_s
    with (folder / LOG_FILE).open("rb") as log:
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
                ending = _ending(folder, None)
                return ending._replace(failure=ending.failure and "it was interrupted")
            time.sleep(POLL_S)
    raise InputError(f"an earlier command's launcher still writes to {folder / LOG_FILE}: end it, and repeat")


def _ending(folder: Path, failure: str | None) -> Ending:
    with (folder / LOG_FILE).open("rb") as log:
        measured = measured_in(log.read(LOG_BYTES).decode(errors="replace"))
    if measured.out_of_memory:
        return Ending(Measured(out_of_memory=True))
    if failure or not measured.step_time_s:
        return Ending(Measured(), failure or "its log has no steps after the warm-up")
    return Ending(measured)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        try:
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_S)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """By default SIGTERM would end this process at once, and leave the launcher running."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
