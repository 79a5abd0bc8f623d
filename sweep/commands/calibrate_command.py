"""``calibrate``: presets for one cluster, or new constants for the shipped ones."""

from sweep.accuracy.base_jobs import without_presets
from sweep.commands.calibrate_cluster import calibrate_cluster
from sweep.commands.calibrate_shipped import refit_shipped
from sweep.commands.output import given_params, publish
from sweep.config.arguments import Arguments
from sweep.config.keys.calibrate_keys import Keys
from sweep.config.layers import load_keys


def run(arguments: Arguments) -> None:
    keys = load_keys(Keys, without_presets(arguments))
    report = refit_shipped(keys, arguments) if keys.refit.data else calibrate_cluster(keys, arguments)
    publish(report, keys, report.folder, f"calibrate {keys.name}", given_params(arguments))
