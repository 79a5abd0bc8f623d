"""``ui``: MLflow's own pages."""

from sweep.config.arguments import Arguments
from sweep.config.keys.ui_keys import Keys
from sweep.config.layers import load_keys
from sweep.tracking.server import serve


def run(arguments: Arguments) -> None:
    keys = load_keys(Keys, arguments)
    serve(keys.tracking, keys.port)
