"""A script's variables, and the gaps in them that only a real launch would fill.

A gap travels inside a text as one private-use character, so it reaches whatever that text reaches.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Literal

from simlib.formats.limits import CONFIG_BYTES
from simlib.spec.errors import InputError

MAX_WORD = 2**15
MAX_STEPS = 2**17
MAX_NESTING = 100

_FIRST_MARK = 0xF0000
MARK = re.compile("[\U000f0000-\U0010ffff]")

Values = dict[str, list[str]]
"""The elements of each variable. A plain variable has one, and an argument's name is its number."""


@dataclass(frozen=True)
class Gap:
    """Something that a script's text does not settle.

    An ``unset`` variable is empty. An ``argument`` was not given, and a ``value`` could be anything.
    ``maybe`` marks a flag that is there only under a condition which has a gap.
    """

    kind: Literal["unset", "argument", "value", "maybe"]
    line: int
    source: str
    variable: str = ""
    """The name under which the user can give the value."""

    @property
    def shown(self) -> str:
        return "" if self.kind in ("unset", "maybe") else self.source

    def error(self, path: Path, reached: str) -> InputError:
        why = "is never set" if self.kind == "unset" else "is not known, since a script is not run"
        mend = f"set script.{self.variable}=VALUE" if self.variable else "write the value in its place"
        return InputError(
            f"{path}, line {self.line}: {reached} depends on {self.source}, which {why}; "
            f"{mend}, or give the run's log"
        )


@dataclass
class Variables:
    """The state of a script at one of its lines, with the work that it has cost so far."""

    path: Path
    values: Values = field(default_factory=dict)
    held: set[str] = field(default_factory=set)
    """The names that are read-only."""
    sourced: str = ""
    """Another file that the script has taken in, which may have set any variable."""
    line: int = 1
    _gaps: list[Gap] = field(default_factory=list)
    _characters: int = 0
    _steps: int = 0
    _depth: int = 0

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")

    @contextmanager
    def step(self) -> Iterator[None]:
        """Count the visit of one node against the limits."""
        self._steps += 1
        self._depth += 1
        if self._steps > MAX_STEPS or self._depth > MAX_NESTING:
            limits = f"at most {MAX_STEPS:,} steps, nested {MAX_NESTING} deep"
            raise self.error(f"a script may take {limits}; keep one launch")
        yield
        self._depth -= 1

    def spend(self, characters: int) -> None:
        self._characters += characters
        if characters > MAX_WORD or self._characters > CONFIG_BYTES:
            raise self.error(
                f"a word may grow to at most {MAX_WORD} characters, and a script to {CONFIG_BYTES}"
            )

    def mark(self, gap: Gap) -> str:
        if len(self._gaps) >= MAX_STEPS:
            raise self.error(f"a script may have at most {MAX_STEPS:,} unknown values; keep one launch")
        self._gaps.append(gap)
        return chr(_FIRST_MARK + len(self._gaps) - 1)

    def unknown(self, source: str) -> str:
        """Return the mark of a value that this text on the present line would give."""
        return self.mark(Gap("value", self.line, " ".join(source[:60].split())))

    def gap(self, mark: str) -> Gap:
        return self._gaps[ord(mark) - _FIRST_MARK]

    def plain(self, text: str) -> str:
        """Return a text without the marks of unset variables."""
        return MARK.sub(lambda found: "" if self.gap(found[0]).kind == "unset" else found[0], text)

    def first_mark(self, *texts: str) -> str:
        """Return the first mark that leaves these texts unknown, or nothing if they are known."""
        found = MARK.search(self.plain("".join(texts)))
        return found[0] if found else ""

    def needed(self, text: str) -> str:
        """Return a mark that takes a text's unset variable for unknown, or nothing if it has none."""
        found = MARK.search(text)
        return self.mark(replace(self.gap(found[0]), kind="value")) if found else ""

    def is_empty(self, text: str) -> bool:
        """An argument that is not given counts as empty here, so that a script's default for it holds."""
        kinds = {self.gap(mark).kind for mark in MARK.findall(text)}
        return not MARK.sub("", text) and kinds <= {"unset", "argument"}

    @property
    def arguments(self) -> list[str]:
        last = max((int(name) for name in self.values if name.isdecimal()), default=0)
        return [self.get(str(number))[0] for number in range(1, last + 1)]

    @arguments.setter
    def arguments(self, words: list[str]) -> None:
        self.values = {name: value for name, value in self.values.items() if not name.isdecimal()}
        self.values |= {str(number): [word] for number, word in enumerate(words, 1)}

    def get(self, name: str) -> list[str]:
        if name in self.values:
            self.spend(sum(map(len, self.values[name])) + len(self.values[name]))
            return self.values[name]
        if name in ("@", "*", "#"):
            return [str(len(self.arguments))] if name == "#" else self.arguments
        if not re.fullmatch(r"(?!0|RANDOM$)\w+", name):
            return [self.unknown(f"${name}")]
        if name.isdecimal():
            return [self.mark(Gap("argument", self.line, f"${name}", name))]
        if self.sourced:
            return [self.mark(Gap("value", self.line, f"${name} of {self.sourced}", name))]
        return [self.mark(Gap("unset", self.line, f"${name}", name))]

    def assign(self, name: str, elements: list[str]) -> None:
        """Assign. A gap that is the whole value can from now on be filled under this name."""
        if len(elements) == 1 and MARK.fullmatch(elements[0]):
            gap = self.gap(elements[0])
            if not gap.variable or gap.variable.isdecimal():
                elements = [self.mark(replace(gap, variable=name))]
        if name not in self.held:
            self.values[name] = elements

    def merge(self, other: Values, doubt: str) -> None:
        """Keep what these values and another branch's agree on. The rest hangs on the mark ``doubt``."""
        for name in [*self.values, *(name for name in other if name not in self.values)]:
            ours, theirs = self.values.get(name, []), other.get(name, [])
            if ours != theirs:
                words = self._either(" ".join(ours).split(), " ".join(theirs).split(), doubt)
                self.assign(name, words if max(len(ours), len(theirs)) > 1 else [" ".join(words)])

    def _either(self, ours: list[str], theirs: list[str], doubt: str) -> list[str]:
        """Return the words that both start and end with, around the flags that only one may have."""
        self.spend(len(ours) + len(theirs))
        ours, theirs = list(filter(self.plain, ours)), list(filter(self.plain, theirs))
        head = _shared(ours, theirs)
        tail = _shared(ours[len(head) :][::-1], theirs[len(head) :][::-1])[::-1]
        middles = [words[len(head) : len(words) - len(tail)] for words in (ours, theirs)]
        maybe = self.mark(replace(self.gap(doubt), kind="maybe"))
        kept = [
            MARK.sub("", word.partition("=")[0]) + maybe
            for word in dict.fromkeys(middles[0] + middles[1])
            if word.startswith("--") or word.endswith(".py")
        ]
        has_value = any(words and not words[0].startswith("--") for words in middles)
        if has_value and self.gap(doubt).kind != "value":
            doubt = self.mark(replace(self.gap(doubt), kind="value"))
        return [*head, *[doubt] * has_value, *kept, *tail]


def _shared(ours: list[str], theirs: list[str]) -> list[str]:
    return [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))]
