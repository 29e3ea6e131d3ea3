"""The real data sets, which live beside the checkout and not in it."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("CONFORMAL_MONITOR_DATA", ROOT.parent / "shared"))


def shared_file(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"no real data at {path}; set CONFORMAL_MONITOR_DATA to the folder that holds {name}")
    return path
