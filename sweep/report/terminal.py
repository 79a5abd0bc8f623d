"""Tables on stdout; notes, errors and progress on stderr. No text is ever read as markup."""

import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from shutil import get_terminal_size
from typing import IO

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from sweep.files import column_names

Row = Mapping[str, object]

LEAST_WRAPPED = 14
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def note(text: str, wrap: bool = False) -> None:
    say(text, stderr=True, wrap=wrap)


def print_error(text: str) -> None:
    say(text, stderr=True, style="red")


def print_table(title: str, rows: Sequence[Row], wraps: str | None = None) -> None:
    """Print rows under their keys, less the empty columns. No number is cut: a wide table runs on.

    The column ``wraps`` comes last, and goes on in further lines where the terminal ends.
    """
    names = [name for name in column_names(rows) if any(row.get(name) is not None for row in rows)]
    names.sort(key=lambda name: name == wraps)
    headings = {name: name.strip().split("\n") for name in names}
    height = max(map(len, headings.values()), default=0)
    lines = [
        {name: ([""] * height + headings[name])[line - height] for name in names} for line in range(height)
    ]
    lines += [{name: _spelt_out(cell(row.get(name))).replace("\n", " ") for name in names} for row in rows]
    widths = {name: max(cell_len(line[name]) for line in lines) for name in names}
    indent = sum(widths[name] + 1 for name in names if name != wraps)
    if wraps in widths:
        widths[wraps] = min(widths[wraps], max(LEAST_WRAPPED, get_terminal_size().columns - indent - 1))
    is_text = {name: any(_is_word(row.get(name)) for row in rows) for name in names}
    printed = []
    for line in lines:
        gaps = {name: " " * (widths[name] - cell_len(line[name])) for name in names if name != wraps}
        start = " ".join(
            line[name] + gap if is_text[name] else gap + line[name] for name, gap in gaps.items()
        )
        first, *more = (
            wraps in widths and textwrap.wrap(line[wraps], widths[wraps], break_long_words=False)
        ) or [""]
        printed += [f"{start}  {first}".rstrip(), *(" " * (indent + 1) + each for each in more)]
    printed.insert(height, "─" * max(map(cell_len, printed), default=0))
    say(title, style="bold")
    say("\n".join([*printed, ""]))


def print_fields(fields: Mapping[str, str | None]) -> None:
    """Print each text that is not empty beside its label, wrapped under itself."""
    for label, text in fields.items():
        if text:
            say(
                textwrap.fill(
                    text,
                    get_terminal_size().columns,
                    initial_indent=f"  {label:8}",
                    subsequent_indent=" " * 10,
                    break_on_hyphens=False,
                    break_long_words=False,
                )
            )


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function of (phase, done, total) that moves a bar, if stderr is a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task("", total=None, visible=False)
        yield lambda phase, done, total: bar.update(
            task, description=phase, completed=done, total=total, visible=True
        )


def cell(value: object) -> str:
    """Return a value as a table shows it.

    >>> [cell(value) for value in (None, True, 16384, 13.7512, 2.5, 123456.7)]
    ['', 'yes', '16,384', '13.75', '2.500', '123,457']
    """
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:#.4g}"
    return str(value)


def _is_word(value: object) -> bool:
    return isinstance(value, str) and not re.fullmatch(r"[-+*≈\d.,%]*", value)


def _spelt_out(text: str) -> str:
    """Return text in which a terminal's control codes are spelt out."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str, *, stderr: bool = False, style: str = "", wrap: bool = False) -> None:
    """Print a line. Unless it is to wrap at words, it stays whole, so that it can be copied."""
    _Console(stderr=stderr).print(Text(_spelt_out(text), style=style), soft_wrap=not wrap)


def discard_output(stream: IO[str]) -> None:
    """Let a command go on to its files and tracking after a pipe's reader has left, as `head` does."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Console(Console):
    def on_broken_pipe(self) -> None:
        discard_output(self.file)
