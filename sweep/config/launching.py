"""Hydra's multirun, which starts the work of a grid."""

from collections.abc import Callable
from pathlib import Path

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig

from simlib.spec.errors import InputError
from sweep.config.arguments import Arguments
from sweep.config.composing import choice, hydra_session, search_path
from sweep.config.grammar import literal
from sweep.config.presets import compose
from sweep.files import write_text
from sweep.passwords import without_passwords

_QUIET = ("hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null")


def runs_in_turn(primary: str, arguments: Arguments) -> bool:
    """Say whether a grid has Hydra's basic launcher, which runs one job after another in this process."""
    if any(word.lstrip("+").startswith("hydra/launcher=") for word in arguments.hydra_words):
        return False
    experiment = {key: name for key, name in arguments.presets.items() if key == "experiment"}
    return not experiment or compose(primary, experiment, arguments.config_dirs).launcher == "basic"


def launch(primary: str, arguments: Arguments, folder: Path, jobs: int, job: Callable[[int], None]) -> None:
    """Have Hydra's launcher call ``job`` with each number below ``jobs``, perhaps in another process.

    Hydra composes twice for each of its jobs, so it sweeps only these numbers, and not the grid's own keys.
    """
    if any("sweeper" in word.partition("=")[0] for word in arguments.hydra_words):
        raise InputError("a grid takes no hydra/sweeper: to sample with Optuna, use the search command")
    words = [*_QUIET, search_path(arguments.config_dirs), "++hydra.sweeper.params=null"]
    words += [f"hydra.sweep.dir={literal(str(folder))}", "hydra.job.chdir=false", *arguments.hydra_words]
    if "experiment" in arguments.values:  # it may choose the launcher
        words.append(choice("experiment", arguments.values["experiment"]))
    words += ["hydra.sweep.subdir=.", f"++hydra_job=range({jobs})"]
    with hydra_session():
        # This object's class is private to Hydra. The only public way into a multirun is `@hydra.main`,
        # which takes its words from sys.argv and exits the process on an error.
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        try:
            hydra.multirun(
                primary, lambda _: job(HydraConfig.get().job.num), words, with_log_configuration=False
            )
        except RuntimeError as error:
            if 'Could not detect "srun"' not in str(error):
                raise
            raise InputError(
                "Slurm's srun is not on the PATH: start on a login node, or use hydra/launcher=joblib"
            ) from None
        finally:
            _forget_passwords(folder)


def _forget_passwords(folder: Path) -> None:
    """Hydra saves an experiment's keys, and submitit hands each job its arguments in a pickle."""
    for path in folder.glob(".submitit/**/*.pkl"):
        path.unlink()
    for path in folder.glob("multirun.yaml"):
        write_text(path, without_passwords(path.read_text(encoding="utf-8")))
