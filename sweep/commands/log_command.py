"""``log``: send kept runs to a store."""

from simlib.spec.errors import InputError
from sweep.config.arguments import Arguments
from sweep.config.keys.log_keys import Keys
from sweep.config.layers import load_keys
from sweep.report.base import print_json
from sweep.report.terminal import note
from sweep.tracking.backlog import backlogs_in
from sweep.tracking.store import Store
from sweep.tracking.writer import send_backlog


def run(arguments: Arguments) -> None:
    keys = load_keys(Keys, arguments)
    if not (backlogs := backlogs_in(keys.folder)):
        raise InputError(f"no run waits in {keys.folder}: start where the search did, or set folder=")
    store = Store(keys.tracking)
    for folder in backlogs:
        head, added = send_backlog(store, folder, arguments.values.get("tracking.experiment"))
        if keys.format == "json":
            print_json({"name": head.name, "run_id": head.run_id, "children_added": added})
        else:
            note(f"Logged {head.name} in the experiment {head.experiment}. Children added: {added}.")
