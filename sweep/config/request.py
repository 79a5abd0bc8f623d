"""A job as the user asked for it, and the two ways to ask for it again: a file, and arguments."""

from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from simlib.formats.measured.training_log import Measured
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.model import Model
from simlib.spec.parallelism import Parallelism
from simlib.spec.routing import Routing
from simlib.spec.rules import check_job
from simlib.spec.switches import SWITCHES
from sweep.config.arguments import Arguments, parse
from sweep.config.budget import Budget, budget_of
from sweep.config.grammar import literal
from sweep.config.job_file import job_text, sha256_of, yaml_text
from sweep.config.keys import JobKeys, RoutingKeys
from sweep.config.layers import layer
from sweep.config.models import KINDS, Loaded, ModelKeys, with_absolute_paths
from sweep.config.presets import EXAMPLES, compose, own_files
from sweep.config.schema import dump, key_types, validate
from sweep.config.tree import Tree, flatten

K = TypeVar("K", bound=JobKeys)

JOB_GROUPS = ("model", "hardware", "framework", "backend")
JOB_SECTIONS = ("devices", "train", "routing", *JOB_GROUPS, "tokens", "price_per_device_hour", "downtime")
BATCH = "train.global_batch"
MAX_BATCHES = 64


@dataclass(frozen=True)
class Request(Generic[K]):
    """A command's checked keys, and the job that they describe."""

    keys: K
    job: Job
    knobs: Tree
    """The knobs that were set, each to a value or a list of choices."""
    presets: dict[str, str]
    sha256: dict[str, str]
    job_words: tuple[str, ...]
    """The arguments that give this job, less its layout."""
    budget: Budget
    arguments: Arguments
    batches: tuple[int, ...] = ()
    """The list that the global batch is chosen from, if there is one. The job has one of them."""
    baseline: Parallelism | None = None
    """For a search, the layout that a trainer's file in ``job=`` runs today."""
    measured: Measured | None = None
    """What a log in ``job=`` measured of this job's own layout, or for a search of its baseline."""

    def inputs(self) -> list[Path]:
        """Return every file that the job was read from."""
        return [*self.keys.inputs(), *map(Path, self.sha256)]

    def with_keys(self, values: Tree) -> "Request[K]":
        """Return the request of the same command line with some keys changed."""
        other = load_request(type(self.keys), self.arguments.at(values))
        return replace(other, batches=self.batches)

    def overrides(self, layout: Parallelism) -> tuple[str, ...]:
        """Return the arguments that make ``simulate`` run this job under a layout."""
        values = {f"framework.{name}": on for name, on in self._switches(layout).items()}
        values |= {
            f"parallelism.{knob}": value for knob, value in asdict(layout).items() if knob not in SWITCHES
        }
        others = (word for word in self.job_words if word.partition("=")[0] not in values)
        return (*others, *(f"{key}={literal(value)}" for key, value in values.items()))

    def job_yaml(self, layout: Parallelism | None = None) -> str:
        """Return the job file of this request, or of one layout of its job.

        A job file holds each switch that it gives, so that of a search leaves out those that are free.
        """
        knobs = {k: v for k, v in dump(layout).items() if k not in SWITCHES} if layout else self.knobs
        sections, switches = {"parallelism": knobs}, self._switches(layout or self.job.parallelism)
        if not layout:
            free = self.job.free_switches
            switches = {
                k: on for k, on in switches.items() if k not in free or (on and "search" not in self._tree)
            }
        if not layout and (search := self._tree.get("search")):
            # A repeat starts afresh, and the storage's URL may hold a password.
            sections["search"] = search | {"study": None, "storage": None}
        return self._job_text(switches) + yaml_text(sections)

    def _switches(self, layout: Parallelism) -> dict[str, bool]:
        job = self.job.with_layout(layout)
        return {name: getattr(job, name) for name in SWITCHES}

    @cached_property
    def _tree(self) -> Tree:
        return dump(self.keys)

    def _job_text(self, switches: dict[str, bool]) -> str:
        sections = {name: self._tree[name] for name in JOB_SECTIONS if self._tree[name] is not None}
        others = {key: value for key, value in sections["framework"].items() if key not in SWITCHES}
        sections["framework"] = {"name": others["name"], **switches, **others}
        seed = self._tree.get("search", {}).get("seed", 0)
        return job_text(sections, seed=seed, presets=self.presets, sha256=self.sha256)


@dataclass(frozen=True, kw_only=True)
class _PythonKeys(JobKeys):
    takes_choices = True


def load_job(*overrides: str) -> Job:
    """Return the job that these command-line words describe.

    >>> job = load_job("model=llama3_70b", "devices=64", "parallelism.tp=8")
    >>> job.model.layers, job.dp
    (80, 8)
    """
    job = load_request(_PythonKeys, parse(_PythonKeys, overrides)).job
    check_job(job)
    return job


def load_request(schema: type[K], arguments: Arguments) -> Request[K]:
    """Return a command's keys and its job. The job's rules are left to ``check_job``."""
    layered = layer(schema, arguments)
    tree = layered.tree
    loaded, batches = _load_model(tree), _batches(schema, tree)
    knobs = {knob: value for knob, value in _section(tree, "parallelism").items() if value is not None}
    lists = {knob: value for knob, value in knobs.items() if _is_choice(knob, value)}
    fixed = {knob: value for knob, value in knobs.items() if knob not in lists}
    keys = validate(schema, tree | {"parallelism": fixed})
    pinned = {knob: getattr(keys.parallelism, knob) for knob in fixed}
    choices = {knob: _choices(schema, knob, values) for knob, values in lists.items()}
    baseline = _baseline(layered.baseline) if layered.baseline else None
    layout = baseline if baseline and not pinned else Parallelism.filled(**pinned)
    if baseline and schema is _PythonKeys and "parallelism" not in arguments.presets:
        layout = _baseline(layered.baseline | fixed)  # the layout that simulate would run
    job = Job(
        devices=keys.devices,
        train=keys.train,
        hardware=keys.hardware,
        framework=keys.framework,
        backend=keys.backend.load(),
        model=loaded.model,
        routing=_routing(keys.routing, loaded.model.experts),
        parallelism=layout,
        pinned=frozenset(pinned),
        choices=tuple(({knob: (value,) for knob, value in pinned.items()} | choices).items()),
        free_switches=layered.free_switches,
    )
    presets = {group: layered.presets[group] for group in JOB_GROUPS}
    words = _job_words(keys, presets, arguments.config_dirs, layered.preset_values)
    inputs = {
        str(path): sha256_of(path)
        for path in [*keys.routing.files, *loaded.files, *keys.backend.files]
        if path and path.is_file()
    }
    keys.check()
    sha256 = layered.sha256 | inputs
    budget = budget_of(keys, presets["hardware"])
    return Request(
        keys, job, knobs, presets, sha256, words, budget, arguments, batches, baseline, layered.measured
    )


def _batches(schema: type[JobKeys], tree: Tree) -> tuple[int, ...]:
    """Return a list of global batches, and leave its first in the tree."""
    batches = tree["train"].get("global_batch")
    if not isinstance(batches, list):
        return ()
    if not schema.takes_batches:
        raise InputError(f"{BATCH}: only search and size take a list; for a grid, write -m {BATCH}=A,B")
    if not 0 < len(batches) <= MAX_BATCHES or any(type(each) is not int or each < 1 for each in batches):
        raise InputError(f"{BATCH}={literal(batches):.80}: list 1 to {MAX_BATCHES} whole numbers above 0")
    tree["train"]["global_batch"] = batches[0]
    return tuple(dict.fromkeys(batches))


def _routing(keys: RoutingKeys, experts: int) -> Routing:
    windows = []
    if keys.files:
        from simlib.formats.experts.counts import Hints  # few jobs need these readers
        from simlib.formats.experts.loads import read_windows

        read = read_windows(keys.files, Hints(experts=experts or None, megatron=keys.megatron))
        windows = [tuple(map(tuple, window.loads.tolist())) for window in read]
    return Routing(
        skew=0.0 if windows else keys.skew,
        seed=keys.seed,
        loads=windows[0] if windows else None,
        later_loads=tuple(windows[1:]),
        balancing=keys.balancing,
        capacity_factor=keys.capacity_factor,
        padded=keys.padded,
        spread=keys.spread,
        is_sample=bool(windows) and all(path.is_relative_to(EXAMPLES) for path in keys.files),
    )


def _section(tree: Tree, name: str) -> Tree:
    section = tree.get(name)
    if not isinstance(section, dict):
        raise InputError(f"{name} should hold keys, not {section!r}")
    return section


@dataclass(frozen=True)
class _OneModel:
    model: ModelKeys


def _load_model(tree: Tree) -> Loaded:
    """Return the model that the ``model.`` keys describe, and give ``train.seq_len`` its default."""
    section, train = {"kind": "transformer"} | _section(tree, "model"), _section(tree, "train")
    context_len = section.pop("context_len", None)
    own_keys = [each.name for each in fields(KINDS.get(str(section["kind"]), KINDS["transformer"]))]
    if foreign := [key for key in section if key not in own_keys and f"model.{key}" in key_types(_OneModel)]:
        mend = (
            "add model=hf or model=gemms" if foreign[0] == "path" else f"it takes {', '.join(own_keys[1:])}"
        )
        raise InputError(f"a {section['kind']} model has no model.{foreign[0]}: {mend}")
    tree["model"] = with_absolute_paths(section)
    keys = validate(_OneModel, {"model": tree["model"]}).model
    seq_len = context_len if train.get("seq_len") is None else train["seq_len"]
    loaded = Loaded(keys) if isinstance(keys, Model) else keys.load(seq_len if type(seq_len) is int else None)
    train["seq_len"] = loaded.context_len if seq_len is None else seq_len
    return loaded


def _is_choice(knob: str, value: Any) -> bool:
    """Tell a list of choices from the one knob whose own value is a list of numbers."""
    return isinstance(value, list) and (knob != "stages" or not any(isinstance(v, int) for v in value))


@dataclass(frozen=True)
class _OneLayout:
    parallelism: Parallelism


def _baseline(knobs: Tree) -> Parallelism:
    layout = validate(_OneLayout, {"parallelism": knobs}).parallelism
    return Parallelism.filled(**{knob: getattr(layout, knob) for knob in knobs})


def _choices(schema: type[JobKeys], knob: str, values: list[Any]) -> tuple[Any, ...]:
    layouts = [validate(_OneLayout, {"parallelism": {knob: value}}).parallelism for value in values]
    if not layouts:
        raise InputError(f"parallelism.{knob}=[] leaves no choice: list at least one value")
    if not schema.takes_choices:
        mend = f"for a grid write -m parallelism.{knob}={literal(values)[1:-1]}"
        raise InputError(f"parallelism.{knob}={literal(values)}: only search takes a list; {mend}")
    return tuple(dict.fromkeys(getattr(layout, knob) for layout in layouts))


def _job_words(
    keys: JobKeys, presets: dict[str, str], config_dirs: tuple[Path, ...], known: Tree | None
) -> tuple[str, ...]:
    """Name a job's presets and each value that differs from them, wherever it was set."""
    is_own = any(own_files(presets, config_dirs).values())
    config_dirs = config_dirs if is_own else ()
    preset_values = known or flatten(compose(keys.primary, presets, config_dirs).tree)
    unusual = flatten(dump(keys, defaults=False))
    words = [f"--config-dir={folder}" for folder in config_dirs]
    words += [f"{group}={literal(name)}" for group, name in presets.items()]
    for key, value in flatten(dump(keys)).items():
        section = key.partition(".")[0]
        differs = value != preset_values[key] if key in preset_values else key in unusual
        if section in JOB_SECTIONS and (differs or section in ("devices", "train")):
            words.append(f"{key}={literal(value)}")
    return tuple(words)
