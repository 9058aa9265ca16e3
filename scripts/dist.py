"""Builds what a cluster needs: the wheel, a zip for --py-files and an archive for --archives.

`make dist` runs this, in an environment that has uv and pip.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# A virtual environment would name its interpreter by a path that the nodes may not have.
# The libraries go last on PYTHONPATH, so that Spark's pyspark and --py-files come first.
LAUNCHER = """\
#!/bin/sh
# Runs this node's Python with the libraries of this archive.
python=${BIGDL_TB_PYTHON:-python@VERSION@}
if ! command -v "$python" >/dev/null; then
    echo "This archive needs Python @VERSION@, and $(uname -n) has no $python." \\
        "Install it, or set BIGDL_TB_PYTHON to its path." >&2
    exit 127
fi
top=$(CDPATH= cd -- "$(dirname -- "$0")/.." && pwd -P)
export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$top/lib"
exec "$python" "$@"
"""


def build_wheel(folder: Path) -> Path:
    # setuptools would pack the modules that an earlier build left there, even deleted ones.
    shutil.rmtree(ROOT / "build" / "lib", ignore_errors=True)
    _uv_or_pip(
        ["build", "--wheel", "--out-dir", folder, ROOT],
        ["wheel", "--no-deps", "--wheel-dir", folder, ROOT],
    )
    (wheel,) = folder.glob("*.whl")
    return wheel


def build_environment(folder: Path, requirements: list[str], version: str) -> Path:
    """Leaves out pyspark, which must be the cluster's own, and which Spark ships by itself."""
    top, archive = folder / "environment", folder / "environment.tar.gz"
    options = ["--target", str(top / "lib"), "--python-version", version, "--only-binary", ":all:"]
    _uv_or_pip(
        ["pip", "install", "--python", sys.executable, *options, *requirements],
        ["install", "--no-compile", *options, *requirements],
    )
    # These commands name the interpreter of this machine.
    shutil.rmtree(top / "lib" / "bin", ignore_errors=True)
    launcher = top / "bin" / "python"
    launcher.parent.mkdir()
    launcher.write_text(LAUNCHER.replace("@VERSION@", version))
    launcher.chmod(0o755)
    # The default level takes ten times as long, to save a tenth.
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        for entry in sorted(top.iterdir()):
            tar.add(entry, entry.name)
    return archive


def _uv_or_pip(for_uv: list[str | Path], for_pip: list[str | Path]) -> None:
    """uv is much faster, but only pip reads pip.conf, which may name the only index in reach."""
    for tool, args in (("uv", for_uv), ("pip", for_pip)):
        if subprocess.run([sys.executable, "-m", tool, "--quiet", *args]).returncode == 0:
            return
    sys.exit("Neither uv nor pip could do it: see their messages above.")


def _minor_version(text: str) -> str:
    if match := re.fullmatch(r"(?:python\s*)?(3\.\d+)(?:\.\d+)?", text.strip().lower()):
        return match[1]
    raise argparse.ArgumentTypeError(f"give a version such as 3.12, not {text!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the three files go")
    parser.add_argument("packages", nargs="*", help="what the job needs beside bigdl_tb[hdfs]")
    parser.add_argument(
        "--node-python",
        type=_minor_version,
        default=f"{sys.version_info.major}.{sys.version_info.minor}",
        help="the nodes' version of Python (default: this one's)",
    )
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        wheel = build_wheel(work)
        # A wheel with no compiled code can be imported from, but Spark goes by the file's ending.
        zipped = shutil.copy(wheel, work / "bigdl_tb.zip")
        archive = build_environment(work, [f"{wheel}[hdfs]", *args.packages], args.node_python)
        args.folder.mkdir(parents=True, exist_ok=True)
        for old in args.folder.glob("bigdl_tb-*.whl"):
            old.unlink()
        for file in (wheel, zipped, archive):
            print(shutil.move(file, args.folder / file.name))
    print(f"The archive needs python{args.node_python} on the PATH of each node.")


if __name__ == "__main__":
    main()
