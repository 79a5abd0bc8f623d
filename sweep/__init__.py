"""The application. From Python: ``load_job`` makes a job, and ``search`` finds its best layout."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweep.config.keys.search_keys import SearchSettings
    from sweep.config.request import load_job
    from sweep.study.driver import search
    from sweep.study.outcome import SearchResult

__all__ = ["SearchResult", "SearchSettings", "load_job", "search"]

_HOMES = {
    "SearchResult": "sweep.study.outcome",
    "SearchSettings": "sweep.config.keys.search_keys",
    "load_job": "sweep.config.request",
    "search": "sweep.study.driver",
}


def __getattr__(name: str) -> Any:
    """Import Hydra and Optuna only when they are first wanted, so that the command starts quickly."""
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'sweep' has no attribute {name!r}")
