"""Fitted constants as YAML: a preset of the user's own, or a shipped one with new values."""

import io
from collections.abc import Mapping
from pathlib import Path
from textwrap import wrap
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from sweep.config.grammar import literal
from sweep.config.presets import CALIBRATED_HEADER, FORMAT_VERSION, SHIPPED
from sweep.config.schema import dump
from sweep.config.tree import flatten
from sweep.config.yaml_file import read_yaml

Constants = dict[tuple[str, str], dict[str, Any]]
"""Values by dotted key, for each group and file."""

SHARED = "_shared"
DIGITS = 4


def rounded(value: Any) -> Any:
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value


def moved(spec: Hardware | Framework, start: Hardware | Framework) -> list[tuple[str, Any, Any]]:
    """Return each key that a fit changed, with its old value and its new one as a file has it."""
    before = flatten(dump(start))
    return [
        (key, before[key], rounded(value))
        for key, value in flatten(dump(spec)).items()
        if value != before[key] and key != "name"
    ]


def own_preset(spec: Hardware | Framework, start: Hardware | Framework, origin: str) -> str:
    """Return a file that holds every key, so that its meaning does not change with the shipped presets."""
    document = _commented({"format_version": FORMAT_VERSION} | dump(spec))
    for key, before, after in moved(spec, start):
        section, name = _section_of(document, key)
        section[name] = after
        section.yaml_add_eol_comment(f"was {literal(before)}", name, column=0)
    header = f"{CALIBRATED_HEADER} {start.name}, to {origin}. Values with no comment are that preset's."
    printable = "".join(letter if letter.isprintable() else "?" for letter in header)
    lines = wrap(printable, 108, break_on_hyphens=False, break_long_words=False)
    return "".join(f"# {line}\n" for line in lines) + _text(document)


def updated_preset(group: str, name: str, constants: Mapping[str, Any]) -> str:
    """Return a shipped file with these values, and with its comments. A value of None takes its key out."""
    document = YAML().load(shipped_file(group, name).read_text(encoding="utf-8"))
    for key, value in constants.items():
        section, last = _section_of(document, key)
        section[last] = _on_one_line(value) if isinstance(value, list) else rounded(value)
        if value is None:
            del section[last]
    for section_name in [each for each, section in document.items() if section == {}]:
        del document[section_name]
    return _text(document)


def shipped_file(group: str, name: str) -> Path:
    return SHIPPED / group / f"{name}.yaml"


def shipped_values(group: str, name: str) -> dict[str, tuple[str, Any]]:
    """Return each key of a shipped file, with the file of its group that sets it, and the value."""
    own = flatten(read_yaml(shipped_file(group, name)))
    bases = [base for base in own.pop("defaults", [SHARED]) if group and base not in ("_self_", name)]
    inherited = {key: found for base in bases for key, found in shipped_values(group, base).items()}
    return inherited | {key: (name, value) for key, value in own.items()}


def _commented(tree: dict[str, Any]) -> CommentedMap:
    return CommentedMap({k: _commented(v) if isinstance(v, dict) else v for k, v in tree.items()})


def _on_one_line(items: list[Any]) -> CommentedSeq:
    sequence = CommentedSeq(items)
    sequence.fa.set_flow_style()
    return sequence


def _section_of(document: CommentedMap, key: str) -> tuple[CommentedMap, str]:
    *sections, name = key.split(".")
    for section in sections:
        document = document.setdefault(section, CommentedMap())
    return document, name


def _text(document: CommentedMap) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 200
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(document, text)
    return text.getvalue()
