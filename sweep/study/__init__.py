"""The search: Optuna picks shapes, each trial tunes its shape exactly, and a last step proves the answer."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweep.study.driver import search

__all__ = ["search"]


def __getattr__(name: str) -> Any:
    """Import the simulator only when a search is wanted, so that reading the settings is quick."""
    if name == "search":
        from sweep.study.driver import search

        return search
    raise AttributeError(f"module 'sweep.study' has no attribute {name!r}")
