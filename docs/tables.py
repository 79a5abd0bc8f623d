"""Write the manual's tables from the code, between a page's ``<!-- NAME -->`` and ``<!-- end -->``.

usage: python -m docs.tables
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from textwrap import fill

import sweep
from simlib.formats import files, limits, table
from simlib.formats.experts import counts
from simlib.formats.launch.targets import targets
from simlib.formats.models.hugging_face.families import FAMILIES, WRAPPERS
from simlib.formats.traces import chakra_writer
from simlib.graph.nodes import MAX_NODES
from simlib.spec import job, model, rules
from simlib.spec.schedules import SCHEDULES
from simlib.spec.switches import SWITCHES
from sweep.commands import COMMANDS
from sweep.config.grammar import MAX_GRID_POINTS, literal
from sweep.config.keys import CommandKeys, JobKeys
from sweep.config.models import KINDS
from sweep.config.presets import GROUPS, compose, preset_files
from sweep.config.schema import key_types, options_of
from sweep.config.tree import flatten
from sweep.config.usage import docstrings

WIDTH = 120
BY_PRESET = ("model", "hardware", "framework")
"""The sections whose defaults are those of a preset."""
MARKED = re.compile(r"^(<!-- (?!end)(\w+) -->\n).*?^(?=<!-- end -->)", re.MULTILINE | re.DOTALL)


def code(names: Iterable[str]) -> str:
    return " ".join(f"`{name}`" for name in names)


def markdown(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * (lines[0].count("|") - 1) + "|", *lines[1:]])


def described(classes: Iterable[type]) -> Iterator[tuple[str, object, str]]:
    """Yield the name, the default and the docstring of each field."""
    for owner in classes:
        texts = {
            k: v for base in owner.__mro__[::-1] if is_dataclass(base) for k, v in docstrings(base).items()
        }
        for field in fields(owner):
            yield field.name, field.default, " ".join(texts.get(field.name, "").replace("``", "`").split())


def key_list(schema: type[CommandKeys], section: str = "", skip: Iterable[str] = ()) -> str:
    """List one section's keys. Those whose names say it all share the first line."""
    types, values = key_types(schema), flatten(compose(schema.primary, {}, ()).tree)
    owners = filter(is_dataclass, types[section]) if section else [schema]
    plain, lines, seen = [], [], set(skip)
    for name, default, text in described(owners):
        key = f"{section}.{name}".lstrip(".")
        if name in seen or key in GROUPS:
            continue
        seen.add(name)
        value = default if values.get(key) is None or key == "train.seq_len" else values[key]
        is_shown = (
            section not in BY_PRESET
            and value not in (MISSING, None, (), {})
            and key != "parallelism.sequence_parallel"
        )
        options = {"parallelism.schedule": [*SCHEDULES], "model.kind": [*KINDS]}.get(key) or options_of(
            types[key]
        )
        choices = dict.fromkeys([literal(value).strip("'"), *options] if is_shown else options)
        shown = f"`{name}{'=' * bool(choices)}{'|'.join(choices)}`"
        if inner := [other.rpartition(".")[2] for other in types if other.rpartition(".")[0] == key]:
            shown = f"`{name}.*`"
            text += f" It has {code(inner)}." * (name in ("megatron", "refit"))
        (lines if text else plain).append(f"- {shown}: {text.strip()}" if text else shown)
    items = [f"- {' '.join(plain)}"] * bool(plain) + lines
    return "\n".join(fill(each, WIDTH, subsequent_indent="  ", break_on_hyphens=False) for each in items)


def keys() -> str:
    schemas = {name: import_module(f"sweep.config.keys.{name}_keys").Keys for name in COMMANDS}
    common, of_a_job = ([field.name for field in fields(owner)] for owner in (CommandKeys, JobKeys))
    defaults = compose("search", {}, ()).presets
    parts = ["## Every command", key_list(JobKeys, skip=set(of_a_job) - set(common))]
    parts += ["## The job", key_list(JobKeys, skip=[*common, "train", "routing"])]
    for section in (
        "train",
        "parallelism",
        *BY_PRESET,
        "routing",
        "downtime",
        "backend",
        "search",
        "tracking",
    ):
        parts += [f"### {section}."]
        if section in GROUPS:
            default = defaults.get(section)
            presets = code(sorted(preset_files(section), key=lambda name: name != default))
            parts.append(
                fill(
                    f"Presets{', the default first' * (default in preset_files(section))}: {presets}.", WIDTH
                )
            )
        parts += [key_list(schemas["search"], section, SWITCHES * (section == "parallelism"))]
    parts.append("## Each command's own")
    for name, schema in schemas.items():
        shared = of_a_job if issubclass(schema, JobKeys) else common
        if own := key_list(schema, skip=[*shared, "search"]):
            parts += [f"### {name}", own]
    return "\n\n".join(parts)


def size_limits() -> str:
    def size(size_bytes: int) -> str:
        power = (size_bytes.bit_length() - 1) // 10
        return f"{size_bytes >> 10 * power} {' KMGT'[power]}iB"

    sizes = {name: text for name, text in docstrings(limits).items() if name.endswith("_BYTES")}
    rows = [
        (text.partition(". ")[0].rstrip("."), size(getattr(limits, name))) for name, text in sizes.items()
    ]
    rows += [
        ("A gzipped file", f"{files.MAX_GZIP_RATIO} times its size"),
        ("Nesting in a config", f"{limits.MAX_DEPTH} levels"),
        ("A table", f"{table.MAX_LINES:,} lines and {table.MAX_CELLS:,} cells"),
        ("A job", f"{job.MAX_DEVICES:,} devices, {model.MAX_LAYERS:,} layers, {model.MAX_EXPERTS:,} experts"),
        ("A pipeline", f"{rules.MAX_VIRTUAL_STAGES:,} virtual stages"),
        ("A grid", f"{MAX_GRID_POINTS:,} points"),
        ("Expert loads", f"{counts.MAX_LAYERS:,} layers of {counts.MAX_EXPERTS:,} experts"),
        ("A replay", f"{MAX_NODES:,} operations for each rank"),
        ("An export to ASTRA-sim", f"{chakra_writer.MAX_RANKS:,} devices"),
    ]
    return markdown(("What", "At most"), rows)


def hardware() -> str:
    names = ("peak_tflops", "hbm_gib", "hbm_gb_per_s", "intra_node_gb_per_s", "inter_node_gbit_per_device")
    chips = {name: sweep.load_job(f"hardware={name}").hardware for name in preset_files("hardware")}
    rows = ([f"`{name}`", *(f"{getattr(chip, key):.0f}" for key in names)] for name, chip in chips.items())
    return markdown(("Preset", "TFLOP/s", "GiB", "Memory, GB/s", "Links, GB/s", "NIC, Gbit/s"), rows)


TABLES = {
    "keys": keys,
    "limits": size_limits,
    "hardware": hardware,
    "families": lambda: fill(code(sorted({*FAMILIES, *WRAPPERS})), WIDTH),
    "targets": lambda: markdown(("`to=`", "Follows"), ((f"`{k}`", v.version) for k, v in targets().items())),
}


def with_tables(page: str) -> str:
    return MARKED.sub(lambda found: f"{found[1]}{TABLES[found[2]]()}\n", page)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
