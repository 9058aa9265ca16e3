"""What `make dist` builds, once for all tests."""

import functools
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@functools.cache
def built(base_temp):
    folder = base_temp / "dist"
    subprocess.run(["make", "dist", f"DIST={folder}"], cwd=ROOT, check=True)
    return folder
