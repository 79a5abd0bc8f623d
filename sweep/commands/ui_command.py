"""Serve the MLflow UI on loopback, for the runs that were tracked from this folder.

Examples:
    shardsweep ui
    shardsweep ui port=5050 tracking.experiment=llama
"""

from dataclasses import dataclass

from simlib.spec.errors import InputError
from sweep.config.arguments import Arguments
from sweep.config.keys import CommandKeys
from sweep.config.layers import load_keys
from sweep.tracking.settings import UI_PORT


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "ui"

    port: int = UI_PORT


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        raise InputError("ui has no grid: leave out -m")
    keys = load_keys(Keys, arguments)
    from sweep.tracking.server import serve  # only now, so that a mistyped key does not wait for MLflow

    serve(keys.tracking, keys.port)
