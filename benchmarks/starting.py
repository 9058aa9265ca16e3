"""A new process that imports the writer and logs one scalar, without torch."""

from functools import partial

from benchmarks.memory import peak_mib
from benchmarks.report import medians, ratio, seconds, show
from benchmarks.services import Services

_PROGRAM = """
import importlib, sys
sys.modules["torch"] = None
with importlib.import_module(sys.argv[1]).SummaryWriter(sys.argv[2]) as writer:
    writer.add_scalar("Loss", 0.5, 1)
"""


def run(services: Services) -> None:
    with services.folder() as folder:
        starts = {
            name: partial(peak_mib, _PROGRAM, name, folder) for name in ("bigdl_tb", "tensorboardX")
        }
        times = medians({name: partial(seconds, start) for name, start in starts.items()}, 15)
        peaks = medians(starts)
    for name in starts:
        show(f"import and first scalar, {name}", times[name] * 1000, "ms")
        show(f"import and first scalar, {name}", peaks[name], "MiB")
    ratio("import and first scalar, time", times["bigdl_tb"] / times["tensorboardX"], most=1)
    ratio("import and first scalar, memory", peaks["bigdl_tb"] / peaks["tensorboardX"], most=1)
