"""An Optuna study that outlives its process, and that several workers can share.

The study's user attributes are ``format_version`` and ``job``: every key that a trial's result depends on, as
text, or as its SHA-256 if it is long. A trial's params are the sampler's proposal as indices, which is not
the layout, and under NSGA-II a ``memory_cap_share``. Its values are the logarithm of the step time in
seconds, and under NSGA-II the peak in GiB. Its user attributes are:

- ``layout``: the knobs of the layout that it claimed.
- ``result``: under a backend other than the analytical one, the prediction, so that nobody repeats it.
- ``retry``: the layout of the failed trial that it takes up.
- ``from_proof``: a mark on the proof's winner, which does not count towards ``search.trials``.
"""

import hashlib
import shlex
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import MISSING, asdict, fields
from pathlib import Path
from typing import Any

import optuna
from optuna.exceptions import ExperimentalWarning, StorageInternalError
from optuna.storages import RDBStorage
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from simlib import Job
from simlib.spec.job import Train
from simlib.spec.switches import chosen_switches
from sweep.config.keys.search_keys import SearchSettings
from sweep.config.tree import flatten
from sweep.passwords import without_passwords
from sweep.study.outcome import StudyError

FORMAT_VERSION = 1
DEFAULT_STORAGE = Path("outputs/studies.db")
MISSED_HEARTBEATS = 4
"""After so many, a worker is taken for dead."""
ATTEMPTS = 4
LONGEST_VALUE = 80
NO_PART_OF_A_RESULT = ("parallelism", "backend.timeout_s", "backend.binary", "backend.ns3_config")
UNLESS_STORED = {
    **{f"train.{each.name}": str(each.default) for each in fields(Train) if each.default is not MISSING},
    "framework.chunked_loss": "False",
}
"""What a study searched if it is older than one of these keys, which change how the model is trained."""


class _Storage(RDBStorage):
    """Optuna never finds a trial stale that has had no heartbeat, so a claim must not precede the first."""

    _beating = threading.Lock()

    def set_trial_user_attr(self, trial_id: int, key: str, value: Any) -> None:
        with self._beating:
            super().record_heartbeat(trial_id)
        super().set_trial_user_attr(trial_id, key, value)

    def record_heartbeat(self, trial_id: int) -> None:
        """This runs in a thread. If the storage stays out of order, the trial itself says so."""
        with self._beating, suppress(SQLAlchemyError, StorageInternalError):
            super().record_heartbeat(trial_id)


def start_heartbeats(study: optuna.Study) -> None:
    """Give each unclaimed running trial a heartbeat, since its worker may have died before sending one."""
    if isinstance(storage := study._storage, optuna.storages._CachedStorage | _Storage):
        for trial in study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.RUNNING]):
            if not trial.user_attrs.get("layout"):
                storage.record_heartbeat(trial._trial_id)


def failed_trials(job: Job, settings: SearchSettings) -> list[int]:
    study = open_study(job, settings)
    with explaining(settings):
        return [
            trial.number for trial in study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.FAIL])
        ]


def open_study(job: Job, settings: SearchSettings) -> optuna.Study:
    """Return the named study, new or as it was left; without a name, one in memory."""
    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    directions = [optuna.study.StudyDirection.MINIMIZE] * (2 if settings.sampler == "nsga2" else 1)
    if settings.study is None:
        return optuna.create_study(directions=directions)
    with explaining(settings), warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
        study = optuna.create_study(
            storage=_connect(settings), study_name=settings.study, directions=directions, load_if_exists=True
        )
        ours = _description(job, settings)
        if "job" not in study.user_attrs:
            study.set_user_attr("format_version", FORMAT_VERSION)
            study.set_user_attr("job", ours)
        stored = study.user_attrs
    if stored["format_version"] != FORMAT_VERSION:
        raise StudyError(
            f"search.study={settings.study} has format_version {stored['format_version']}: upgrade"
        )
    # Any other key that a later version adds is no difference, and a knob that is newly held is one.
    theirs = UNLESS_STORED | stored["job"]
    for key in (*stored["job"], *UNLESS_STORED, *(key for key in ours if key.startswith("parallelism."))):
        before, now = theirs.get(key, "free"), ours.get(key, "free")
        if before != now and (job.model.experts or not key.startswith("routing.")):
            raise StudyError(
                f"search.study={settings.study} searches another job: its {key} is {before}, not {now}. "
                "Give that, or the job.yaml of its first run, or another name"
            )
    return study


@contextmanager
def explaining(settings: SearchSettings) -> Iterator[None]:
    try:
        yield
    except (SQLAlchemyError, StorageInternalError, ImportError, OSError) as error:
        cause = without_passwords(str(error.__cause__ or error)).strip().partition("\n")[0][:300]
        place = "search.storage" if settings.storage else DEFAULT_STORAGE
        mend = (
            "pip install 'shardsweep[postgres]'"
            if isinstance(error, ImportError)
            else "mend that, and repeat the command to resume"
        )
        raise StudyError(f"cannot use the study in {place}: {cause}; {mend}") from None


def _connect(settings: SearchSettings) -> RDBStorage:
    """Workers that start together race to create the tables. That can be repeated, so the loser retries."""
    if settings.storage is None:
        DEFAULT_STORAGE.parent.mkdir(exist_ok=True)
    url = settings.storage or f"sqlite:///{DEFAULT_STORAGE.absolute()}"
    url = url.replace("postgresql://", "postgresql+psycopg://", 1)
    _check_url(url)

    def connect() -> RDBStorage:
        try:
            return _Storage(
                url,
                {"connect_args": {"timeout": 60}} if url.startswith("sqlite") else None,
                heartbeat_interval=settings.heartbeat_s,
                grace_period=MISSED_HEARTBEATS * settings.heartbeat_s,
            )
        except RuntimeError as error:  # the tables of another version of Optuna, with the way to upgrade
            raise StudyError(str(error).replace("$STORAGE_URL", shlex.quote(url))) from None

    for _ in range(ATTEMPTS - 1):
        try:
            return connect()
        except (SQLAlchemyError, StorageInternalError):
            time.sleep(0.3)
    return connect()


def _check_url(url: str) -> None:
    """Refuse a URL in which a part of the password would be taken for the host or port, and then be shown."""
    with suppress(ArgumentError, ValueError):
        if "@" not in (make_url(url).host or ""):
            return
    raise StudyError(
        "search.storage is no database URL: write sqlite:///FILE or postgresql://USER@HOST/DATABASE, "
        "and an @ in a password as %40"
    )


def _description(job: Job, settings: SearchSettings) -> dict[str, str]:
    """Return all that a trial's result depends on, by key."""
    parts = ("model", "train", "hardware", "framework", "backend", "routing")
    tree: dict[str, object] = {"devices": job.devices, **{part: asdict(getattr(job, part)) for part in parts}}
    tree["parallelism"] = {knob: " or ".join(map(str, values)) for knob, values in job.given.items()}
    tree["search"] = {"headroom_gib": settings.headroom_gib}
    tree["choice of switches"] = " and ".join(chosen_switches(job)) or "none"
    values = flatten(tree) | {
        "search": "nsga2" if settings.sampler == "nsga2" else "a sampler of one objective"
    }
    names_first = sorted(values.items(), key=lambda item: not item[0].endswith(".name"))
    return {key: _short(str(value)) for key, value in names_first if key not in NO_PART_OF_A_RESULT}


def _short(text: str) -> str:
    return text if len(text) <= LONGEST_VALUE else f"sha256:{hashlib.sha256(text.encode()).hexdigest()[:16]}"
