"""Where NeedleRoute keeps its state."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("NEEDLEROUTE_HOME") or "~/.needleroute").expanduser()
