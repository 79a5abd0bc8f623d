"""The manual is true: its commands and Python run, its pasted text is current, and its links lead somewhere.

A command is a line of an ``sh`` block, or an example in a command's ``--help``. One that ends in
``# needs ...`` cannot run here, so only its keys are checked.
"""

import re
import shlex
from importlib import import_module
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest

from docs.tables import with_tables
from sweep.commands import COMMANDS
from sweep.config.arguments import parse
from sweep.config.schema import key_types

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]
}
INTERFACES = {name: import_module(f"sweep.config.keys.{name}_keys") for name in COMMANDS}
BLOCK = re.compile(r"^```(\w*) ?(.*)\n((?s:.*?))^```$", re.MULTILINE)


class Command(NamedTuple):
    words: list[str]
    is_marked: bool = False
    output: str = ""


def blocks(text, language):
    return [body for kind, _, body in BLOCK.findall(text) if kind == language]


def commands_in(script):
    lines = script.replace("\\\n", "").splitlines()
    return [
        Command(shlex.split(line, comments=True)[1:], "# needs " in line)
        for line in lines
        if line.startswith("shardsweep ")
    ]


def commands_of(text):
    sessions = (block.removeprefix("$ ").partition("\n") for block in blocks(text, "console"))
    shown = [commands_in(line)[0]._replace(output=output) for line, _, output in sessions]
    return shown + commands_in("".join(blocks(text, "sh")))


SCRIPTS = {page: commands_of(text) for page, text in PAGES.items()} | {
    f"{name} --help": commands_in(dedent(module.__doc__.partition("Examples:")[2]))
    for name, module in INTERFACES.items()
}


def is_repeat(source, command):
    """Say whether another page runs this command, and this page does not need its files."""
    first = next(
        name
        for name, commands in SCRIPTS.items()
        if any(set(other.words) == set(command.words) for other in commands)
    )
    return first != source and not any(word.startswith("output_dir=") for word in command.words)


def assert_shown(pasted, printed):
    """The pasted lines are printed in that order, with others between them only where `...` stands."""
    pattern = "".join(
        "(?:.*\n)*" if line == "..." else re.escape(line) + " *\n" for line in pasted.splitlines()
    )
    assert re.match(pattern, printed), f"the command now prints:\n{printed}"


@pytest.mark.parametrize("source", [name for name in SCRIPTS if SCRIPTS[name] or "```python" in PAGES[name]])
def test_the_examples_run(source, run_cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    run_cli("examples").result  # noqa: B018 (it asserts)
    for command in SCRIPTS[source]:
        name, *words = command.words
        if command.is_marked:
            parse(INTERFACES[name].Keys, words)
            continue
        assert name != "ui" and "://" not in "".join(words), f"mark {command.words} with `# needs ...`"
        if not is_repeat(source, command):
            tracking = ["tracking=mlflow"] if name == "log" else []
            run = run_cli(name, "format=table", "plots=false", *tracking, *words)
            assert run.code == 0, f"{shlex.join(command.words)}\n{run.stderr}"
            assert_shown(command.output, run.stdout)
    for code in blocks(PAGES.get(source, ""), "python"):
        exec(compile(code, source, "exec"), {})


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_examples_and_its_keys_are_in_the_manual(name, run_cli):
    examples = SCRIPTS[f"{name} --help"]
    assert examples
    assert run_cli(name, "--help").stdout.count(f"    shardsweep {name}") == len(examples)
    assert any(command.words[0] == name for page in PAGES for command in SCRIPTS[page])

    named = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`|\n### .*", PAGES["docs/keys.md"]))))
    keys = [key for key in key_types(INTERFACES[name].Keys) if key.count(".") < 2]
    assert [key for key in keys if key.rpartition(".")[2] not in named] == []


@pytest.mark.parametrize("page", [page for page in PAGES if "<!--" in PAGES[page]])
def test_the_tables_are_those_of_the_code(page):
    assert with_tables(PAGES[page]) == PAGES[page], "run python -m docs.tables"


def anchors(text):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_paths_and_listings_are_current(page):
    text = PAGES[page]
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path.read_text(encoding="utf-8")), f"{target}#{anchor}"
    folders = "benchmarks|conf|examples|simlib|sweep|tests"
    for path in re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.]*\w", text):
        assert (ROOT / path).exists() or re.search("NAME|VERSION", path), path
    for _, path, body in BLOCK.findall(text):
        assert not path or body == (ROOT / path).read_text(encoding="utf-8"), path


def test_every_page_and_sample_is_listed():
    assert [page for page in PAGES if f"]({page})" not in PAGES["README.md"]] == ["README.md"]
    listed = tuple(re.findall(r"`(\w+/[\w./]*)`", PAGES["examples/README.md"]))
    samples = [str(path.relative_to(ROOT / "examples")) for path in ROOT.glob("examples/[!_]*/**/*.*")]
    assert [name for name in samples if not name.startswith(listed) and "__" not in name] == []
