"""Fetches Hadoop's jars with Maven, once per version of pom.xml."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from tests.cluster.tools import find_maven

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"


def hadoop_classpath() -> str:
    """Return a class path with Hadoop's servers and clients, fetching the jars if need be."""
    pom = HERE / "pom.xml"
    jars = BUILD / f"hadoop-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    BUILD.mkdir(exist_ok=True)
    with (BUILD / "hadoop.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            _fetch(pom, jars)
    return str(jars / "*")


def _fetch(pom: Path, jars: Path) -> None:
    maven = find_maven()
    print("Fetching Hadoop's jars with Maven (once)...", file=sys.stderr)
    # Renamed when whole, so that an interrupted download is never taken for a finished one.
    partial = jars.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
    done = subprocess.run(
        [maven, "--batch-mode", "--quiet", "--file", pom, *goal],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(f"Maven could not fetch Hadoop's jars:\n{done.stdout}{done.stderr}")
    partial.rename(jars)


if __name__ == "__main__":
    hadoop_classpath()
