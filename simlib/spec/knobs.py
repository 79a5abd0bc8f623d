"""What a field of ``Parallelism`` says about itself: when a search decides it, and among which values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin, get_type_hints

if TYPE_CHECKING:
    from simlib.spec.job import Job

Level = Literal["shape", "experts", "batch", "state", "pipeline", "memory"]
"""A search decides the levels in this order.

- ``shape`` and ``experts``: the degrees, and how experts and tables lie. Optuna proposes these.
- ``batch``: the other knobs that change a layer, such as the micro-batch.
- ``state``: techniques that change only the model state, such as ZeRO. All are tried.
- ``pipeline``: the schedule and the stages. They arrange blocks, and change none.
- ``memory``: techniques that free memory at a cost in time, such as recomputation. No layout may be faster
  than the same one with all of these at their defaults, so they are tried only where that does not fit.
"""
LAYER_LEVELS: tuple[Level, ...] = ("shape", "experts", "batch")


@dataclass(frozen=True)
class Knob:
    """The annotation of one field. Its functions get a job in which the earlier knobs are already decided."""

    level: Level
    choices: "Callable[[Job], Iterable[Any]] | None" = None
    """The values to try where the user gave none. By default, all that the field's type lists."""
    distinct: "Callable[[Job, Sequence[Any]], Sequence[Any]] | None" = None
    """Drops the values that could only repeat another layout, from the user's list as well."""
    after: str | None = None
    """A knob of the same level that must be decided first. Otherwise the order is that of the fields."""
    optional: bool = False
    """Whether a model takes the knob only if its ``knobs`` name it."""
    changes_layers: "Callable[[Job], bool] | None" = None
    """Whether a knob of ``LAYER_LEVELS`` changes any layer of a job; by default it does. This saves work."""
    options: tuple[Any, ...] = ()
    """The values that the field's type lists, if it does. ``knobs_of`` fills this in."""


class Settings(list[dict[str, Any]]):
    """Ways to set some knobs. The list is never changed once it is made, and so can be a key for a cache."""

    __hash__ = object.__hash__  # type: ignore[assignment]


def knobs_of(layout: object) -> dict[str, Knob]:
    """Return the ``Knob`` of each of a layout's fields, in the order in which a search decides them."""
    return _knobs(_class_of(layout))


def knob_names(layout: object, *levels: Level) -> tuple[str, ...]:
    """Return a layout's knobs of some levels, in the order of their fields."""
    return _names(_class_of(layout), levels)


def values_at(layout: object, *levels: Level) -> tuple[Any, ...]:
    """Return a layout's values at some levels, as a key for a cache."""
    return _getter(_class_of(layout), levels)(layout)


def layer_values(job: "Job") -> tuple[Any, ...]:
    """Return the values of the knobs that change a job's layers. Layouts that agree in these share them."""
    always, sometimes = _layer_knobs(_class_of(layout := job.parallelism))
    return always(layout), *[getattr(layout, name) for name, changes in sometimes if changes(job)]


_class_of: Callable[[object], type] = type


@cache
def _knobs(layout_type: type) -> dict[str, Knob]:
    hints, knobs = get_type_hints(layout_type, include_extras=True), {}
    for field in fields(layout_type):
        kind, *notes = get_args(hints[field.name]) or (None,)
        knob = next((note for note in notes if isinstance(note, Knob)), None)
        if knob is None:
            raise TypeError(f"{layout_type.__name__}.{field.name} needs a Knob in its annotation")
        options = (False, True) if kind is bool else get_args(kind) if get_origin(kind) is Literal else ()
        knobs[field.name] = replace(knob, options=options)
    order = list(knobs)
    for name, knob in knobs.items():
        if knob.after:
            order.remove(name)
            order.insert(order.index(knob.after) + 1, name)
    return {name: knobs[name] for name in order}


@cache
def _names(layout_type: type, levels: tuple[Level, ...]) -> tuple[str, ...]:
    return tuple(
        field.name for field in fields(layout_type) if _knobs(layout_type)[field.name].level in levels
    )


@cache
def _getter(layout_type: type, levels: tuple[Level, ...]) -> Callable[[Any], tuple[Any, ...]]:
    return attrgetter(*_names(layout_type, levels))


@cache
def _layer_knobs(layout_type: type) -> "tuple[attrgetter[Any], list[tuple[str, Callable[[Job], bool]]]]":
    """Return a getter of the knobs that always change layers, and the others with their conditions."""
    conditions = {
        name: _knobs(layout_type)[name].changes_layers for name in _names(layout_type, LAYER_LEVELS)
    }
    always = attrgetter(*(name for name, changes in conditions.items() if not changes))
    return always, [(name, changes) for name, changes in conditions.items() if changes]
