"""Starting a Python process for work that cannot be interrupted, so that it can be killed instead."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any


def start_python(*arguments: str, **streams: Any) -> subprocess.Popen[bytes]:
    """This Python, with this import path. A terminal's Ctrl-C does not reach it: its parent decides when it ends."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen([sys.executable, "-P", *arguments], env=environment, start_new_session=True, **streams)
