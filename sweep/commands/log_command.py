"""Log the runs that were kept on disk while the tracking store could not be reached.

Examples:
    shardsweep log tracking.uri=http://127.0.0.1:5000
    shardsweep log folder=../last_week/outputs/unlogged
"""

from dataclasses import dataclass
from pathlib import Path

from simlib.spec.errors import InputError
from sweep.commands.output import print_json
from sweep.config.arguments import Arguments
from sweep.config.keys import CommandKeys
from sweep.config.layers import load_keys
from sweep.report.terminal import note
from sweep.tracking.backlog import BACKLOGS, backlogs_in


@dataclass(frozen=True, kw_only=True)
class Keys(CommandKeys):
    primary = "log"

    folder: Path = BACKLOGS


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        raise InputError("log has no grid: leave out -m")
    keys = load_keys(Keys, arguments)
    if keys.tracking.name == "none":
        raise InputError("tracking=none logs nothing; leave it out")
    keys.tracking.check()
    backlogs = backlogs_in(keys.folder)
    if not backlogs:
        raise InputError(f"no run waits in {keys.folder}: start where the search did, or set folder=")
    from sweep.tracking.store import Store  # only now, so that a mistyped key does not wait for MLflow
    from sweep.tracking.writer import send_backlog

    store = Store(keys.tracking)
    for folder in backlogs:
        head, added = send_backlog(store, folder, arguments.values.get("tracking.experiment"))
        if keys.format == "json":
            print_json({"name": head.name, "run_id": head.run_id, "children_added": added})
        else:
            note(f"Logged {head.name} in the experiment {head.experiment}. Children added: {added}.")
