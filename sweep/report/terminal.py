"""Tables on stdout; notes, errors and progress on stderr. No text is ever read as markup."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from sweep.files import column_names

Row = Mapping[str, object]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def note(text: str) -> None:
    say(text, stderr=True)


def print_error(text: str) -> None:
    say(text, stderr=True, style="red")


def print_table(title: str, rows: Sequence[Row]) -> None:
    """Print rows under their keys, less the empty columns. A wide table runs on, so that no number is cut."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    columns = [name for name in column_names(rows) if any(row.get(name) is not None for row in rows)]
    for column in columns:
        is_text = any(_is_word(row.get(column)) for row in rows)
        table.add_column(_text(column), justify="left" if is_text else "right")
    for row in rows:
        table.add_row(*(_text(cell(row.get(column))) for column in columns))
    say(title, style="bold")
    Console(width=100_000).print(table)
    say("")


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
    return isinstance(value, str) and not re.fullmatch(r"[-+≈\d.,%]*", value)


def _text(text: str, style: str = "") -> Text:
    """Return literal text, in which a terminal's control codes are spelt out."""
    return Text(_CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text), style=style)


def say(text: str, *, stderr: bool = False, style: str = "", wrap: bool = False) -> None:
    """Print a line. Unless it is to wrap at words, it stays whole, so that it can be copied."""
    Console(stderr=stderr).print(_text(text, style), soft_wrap=not wrap)
