"""Where results that can be made again are kept between runs."""

import os
from pathlib import Path


def cache_root() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("SHARDSWEEP_CACHE") or user_cache / "shardsweep").expanduser().absolute()
