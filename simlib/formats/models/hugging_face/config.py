"""The fields of a ``config.json``, each checked as it is read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from simlib.formats.text import MAX_WHOLE, whole_number
from simlib.spec.errors import InputError
from simlib.spec.model import MAX_LAYERS

Shape = dict[str, Any]


class Config:
    """A config's fields. A missing or wrong one is refused by name."""

    def __init__(self, path: Path, fields: Shape, prefix: str = "") -> None:
        self._path, self._fields, self._prefix = path, fields, prefix
        self._read: set[str] = set()

    def where(self, field: str) -> str:
        return f"{self._path}: {self._prefix}{field}"

    def refuse(self, field: str, problem: str) -> InputError:
        return InputError(f"{self.where(field)} {problem}")

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Config":
        return Config(self._path, {**defaults, **self._fields}, self._prefix)

    def unread(self) -> list[str]:
        """Return the fields that have a value, and for which nothing has asked yet."""
        return [name for name, value in self._fields.items() if name not in self._read and value is not None]

    def accept(self, *names: str) -> None:
        """Mark fields as known, though they have no effect here."""
        self._read.update(names)

    def get(self, field: str) -> Any:
        self.accept(field)
        return self._fields.get(field)

    def count(self, *names: str, least: int = 1, most: int = MAX_WHOLE) -> int:
        """Return the first of a field's spellings that is present."""
        self.accept(*names)
        name = next((name for name in names if self.get(name) is not None), names[0])
        return whole_number(self.get(name), self.where(name), least, most)

    def optional(self, name: str, least: int = 1) -> int | None:
        return None if self.get(name) is None else self.count(name, least=least)

    def switch(self, name: str, default: bool = False) -> bool:
        self.accept(name)
        value = self._fields.get(name, default)
        if not isinstance(value, bool):
            raise self.refuse(name, f"is {value!r:.40}: give true or false")
        return value

    def require(self, name: str, *understood: Any) -> None:
        """Refuse a value that changes the architecture in a way that is not modelled."""
        if self.get(name) is not None and self.get(name) not in understood:
            raise self.refuse(name, f"is {self.get(name)!r:.40}, and only {understood[0]!r} is modelled")

    @property
    def layers(self) -> int:
        """The depth. transformers saves a Nemotron-H with only its list of blocks."""
        blocks = self._fields.get("layers_block_type")
        if isinstance(blocks, list) and self.get("num_hidden_layers") is None:
            return whole_number(len(blocks), self.where("layers_block_type's length"), 1, MAX_LAYERS)
        return self.count("num_hidden_layers", most=MAX_LAYERS)

    def by_layer(self, name: str, meanings: Mapping[Any, Any]) -> list[Any] | None:
        """Return the meaning of each layer's entry in a list, or None if the config has no such list."""
        entries = self.get(name)
        if entries is None:
            return None
        if not isinstance(entries, list | str) or len(entries) != self.layers:
            raise self.refuse(name, f"should have an entry for each of the {self.layers} layers")
        for entry in entries:
            if not isinstance(entry, str | int) or entry not in meanings:
                raise self.refuse(name, f"has {entry!r:.40}, and only {list(meanings)} are modelled")
        return [meanings[entry] for entry in entries]

    def layer_numbers(self, name: str) -> set[int] | None:
        """Return the layers that a list names, counted from 0, or None if the config has no such list."""
        entries = self.get(name)
        if entries is None:
            return None
        if not isinstance(entries, list):
            raise self.refuse(name, f"is {entries!r:.40}: give a list of layers' numbers")
        return {whole_number(entry, f"{self.where(name)} has an entry that") for entry in entries}


def every(period: int, layers: int) -> list[bool]:
    """Return whether each layer is the last of a run of ``period`` layers."""
    return [(index + 1) % period == 0 for index in range(layers)]


def repeating(kinds: Sequence[str]) -> tuple[str, ...]:
    """Return the shortest start of a list that repeats to give it, so that ``model.layers`` can extend it.

    >>> repeating("aabaabaa")
    ('a', 'a', 'b')
    """
    period = next(size for size in range(1, len(kinds) + 1) if kinds[size:] == kinds[:-size])
    return tuple(kinds[:period])
