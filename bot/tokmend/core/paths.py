"""Where tokmend keeps its own files."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """Return the folder for what can be made again: fetched files, rule results and runtimes."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tokmend"


def results_dir() -> Path:
    return cache_dir().absolute() / "results"
