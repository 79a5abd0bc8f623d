"""One mapping of a trainer's config file, whose values are checked as they are read."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from simlib.formats.limits import MAX_DEPTH
from simlib.formats.text import fields_of, whole_number
from simlib.spec.errors import InputError

T = TypeVar("T")


class Section:
    """One mapping of a file. A value that is "auto" counts as absent, and a wrong one is refused by name."""

    def __init__(self, path: Path, tree: Any, prefix: str = "") -> None:
        self.path, self._prefix = path, prefix
        if not isinstance(tree, dict):
            raise InputError(f"{path}: {prefix[:-1] or 'the file'} should hold keys with their values")
        if _is_too_deep(tree):
            raise InputError(f"{path}: a trainer's config may have at most {MAX_DEPTH} levels")
        self._fields = {
            name.removeprefix("fsdp_").removeprefix("parallelism_config_"): value
            for name, value in fields_of(tree).items()
            if value is not None and not (isinstance(value, str) and value.strip().lower() == "auto")
        }
        self._read: set[str] = set()
        self._sections: dict[str, Section] = {}

    def get(self, name: str) -> Any:
        self._read.add(name.removeprefix("fsdp_"))
        return self._fields.get(name.removeprefix("fsdp_"))

    def section(self, name: str) -> "Section":
        if name not in self._sections:
            self._sections[name] = Section(self.path, self.get(name) or {}, f"{self._prefix}{name}.")
        return self._sections[name]

    def count(self, name: str, least: int = 1, most: int = 2**40) -> int | None:
        value = self.get(name)
        return (
            None if value is None else whole_number(value, f"{self.path}: {self._prefix}{name}", least, most)
        )

    def choice(self, name: str, meanings: dict[str, T], default: T) -> T:
        if (value := self.get(name)) is None:
            return default
        if (word := str(value).strip().lower()) not in meanings:
            known = ", ".join(meanings)
            raise InputError(f"{self.path}: {self._prefix}{name} is {value!r:.40}; we model {known}")
        return meanings[word]

    def switch(self, name: str, default: bool = False) -> bool:
        return self.choice(name, {"true": True, "false": False}, default)

    def unread(self) -> Iterator[str]:
        """Yield the dotted name of each value that was never asked for, unless it is off or empty."""
        for name, value in self._fields.items():
            if name in self._sections or (isinstance(value, dict) and name not in self._read):
                yield from self.section(name).unread()
            elif value and name not in self._read:
                yield f"{self._prefix}{name}"

    def warnings(self, costly: re.Pattern[str], harmless: re.Pattern[str]) -> list[str]:
        """Return a warning of the unread keys that change a step's cost, and then one of the unknown keys."""
        unread = list(self.unread())
        kinds = {
            "not modelled, though they change time or memory": list(filter(costly.search, unread)),
            "unknown keys": [name for name in unread if not (costly.search(name) or harmless.search(name))],
        }
        return [f"{self.path}: {kind}: {', '.join(names)}" for kind, names in kinds.items() if names]


def _is_too_deep(tree: dict[Any, Any]) -> bool:
    level: list[Any] = [tree]
    for _ in range(MAX_DEPTH):
        children = (each for node in level for each in (node.values() if isinstance(node, dict) else node))
        level = [each for each in children if isinstance(each, dict | list)]
    return bool(level)
