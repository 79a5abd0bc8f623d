"""Compiles packets.cc on first use, runs it, and keeps its results on disk.

ns-3 is under the GPL, so it is linked only into that program, on the user's machine.
"""

import json
import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter, ValidationError

from simlib.spec.cache_folder import cache_root
from simlib.spec.errors import InputError

SOURCE = Path(__file__).with_name("packets.cc")
FLAGS = ("-std=c++17", "-O1", "-lns3-core", "-lns3-network", "-lns3-point-to-point")
PACKET_BYTES = 4096
"""The largest MTU of InfiniBand and RoCE."""
RESULTS_FOLDER = "results-v1"
"""Each file in it is a JSON list of picoseconds, named by the hash of the program's input."""
INSTALL = "on Debian or Ubuntu, run `apt-get install libns3-dev g++`"

_PICOSECONDS = TypeAdapter(list[int])


def cache_folder() -> Path:
    """Return the folder of this version of the program and its results."""
    return cache_root() / f"ns3-{_source_hash()}"


def executable() -> Path:
    """Return the compiled program. Of processes that need it at once, one compiles and the rest wait."""
    path = cache_folder() / "packets"
    if not path.exists():
        from filelock import FileLock  # slow to import

        with _writing(path) as draft, FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _compile(draft)
                draft.replace(path)
    return path


def simulate_ps(scene: str, sizes_bytes: Sequence[int], timeout_s: float) -> list[int]:
    """Return when the last packet arrives, for each size of the scene's largest flow."""
    program = executable()
    mend = f"If ns-3 was changed or removed, delete {program.parent}; to install it {INSTALL}"
    command = [str(word) for word in (program, PACKET_BYTES, *sizes_bytes)]
    try:
        run = subprocess.run(command, input=scene, capture_output=True, text=True, timeout=timeout_s)
    except subprocess.TimeoutExpired as error:
        raise InputError(f"ns-3 did not end within {timeout_s:g} s; raise backend.timeout_s") from error
    except OSError as error:
        raise InputError(f"backend=ns3 cannot run {program}: {error.strerror}. {mend}") from error
    if run.returncode:
        raise InputError(f"backend=ns3: {program} ended with {run.returncode}: {run.stderr.strip()}. {mend}")
    return [int(line) for line in run.stdout.split()]


def cached_ps(scene: str, sizes_bytes: Sequence[int], timeout_s: float) -> list[int]:
    """Return ``simulate_ps``, from disk if any process has run it. A damaged result is simulated again."""
    key = sha256(f"{PACKET_BYTES} {list(sizes_bytes)}\n{scene}".encode()).hexdigest()
    path = cache_folder() / RESULTS_FOLDER / f"{key}.json"
    with suppress(OSError, ValidationError):
        times_ps = _PICOSECONDS.validate_json(path.read_bytes())
        if len(times_ps) == len(sizes_bytes):
            return times_ps
    times_ps = simulate_ps(scene, sizes_bytes, timeout_s)
    with _writing(path) as draft:
        draft.write_text(json.dumps(times_ps))
        draft.replace(path)
    return times_ps


def _compile(target: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["g++"]
    command = [*compiler, str(SOURCE), "-o", str(target), *FLAGS]
    try:
        run = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise InputError(
            f"backend=ns3 needs a C++ compiler, and cannot run {compiler[0]}; {INSTALL}"
        ) from error
    if run.returncode:
        complaint = "\n".join(run.stderr.splitlines()[:8])
        raise InputError(
            f"backend=ns3 needs ns-3's headers and libraries; {INSTALL}. The compiler said:\n{complaint}"
        )


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    """Yield a private name beside ``path``, to be renamed when whole, so that no reader sees half a file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            yield Path(folder) / path.name
    except OSError as error:
        raise InputError(
            f"backend=ns3 cannot write to {path.parent}: {error.strerror}; "
            "set SHARDSWEEP_CACHE to another folder"
        ) from error


@cache
def _source_hash() -> str:
    return sha256(SOURCE.read_bytes() + " ".join(FLAGS).encode()).hexdigest()[:16]
