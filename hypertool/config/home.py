"""Where HyperTool keeps things between runs."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    chosen = os.environ.get("HYPERTOOL_HOME")
    return Path(chosen).expanduser() if chosen else user_data_path("hypertool", appauthor=False)
