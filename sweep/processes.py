"""Marking what a process has begun, so that a later one can tidy up after a kill."""

import hashlib
import os
import socket
from functools import cache


@cache
def host_mark() -> str:
    """Return a short mark of this machine. A container counts as one, since it numbers its own processes."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:8]


def process_mark() -> str:
    return f"{host_mark()}-{os.getpid()}"


def has_ended(mark: str) -> bool:
    """Say whether a ``process_mark`` is that of a process of this machine which no longer runs."""
    host, _, pid = mark.partition("-")
    if host != host_mark() or not pid.isdecimal() or len(pid) > 9:
        return False
    try:
        os.kill(int(pid), 0)  # it only asks
    except ProcessLookupError:
        return True
    except PermissionError:  # another user's
        pass
    return False
