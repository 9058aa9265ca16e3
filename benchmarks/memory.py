"""The writer's peak memory, each figure in a process of its own."""

import subprocess
import sys

from benchmarks.report import ratio, show
from benchmarks.services import Services
from bigdl_tb.writer.queue import MAX_QUEUED_BYTES

_PROGRAM = """
import os, sys, threading
import bigdl_tb
from bigdl_tb.storage.local import LocalStore

folder, events, storage = sys.argv[1:]
if storage == "stalled":
    LocalStore.create = lambda *_: threading.Event().wait()
summary = bigdl_tb.TrainSummary(folder, "app", timeout_millis=1000)
for step in range(int(events)):
    summary.add_scalar("Loss", 0.5, step)
if storage != "stalled":
    summary.close()
"""
# Not getrusage, whose peak is inherited from the parent.
PRINT_PEAK = """
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], flush=True)
__import__("os")._exit(0)
"""


def peak_mib(program: str, *args: object) -> float:
    command = [sys.executable, "-c", program + PRINT_PEAK, *map(str, args)]
    return int(subprocess.check_output(command)) / 1024


def run(services: Services) -> None:
    peaks = {}
    for storage in ("working", "stalled"):
        for millions in (1, 10):
            with services.folder() as folder:
                peak = peaks[storage, millions] = peak_mib(
                    _PROGRAM, folder, millions * 10**6, storage
                )
            show(f"peak memory, {millions}M events, storage {storage}", peak, "MiB")
    ratio("peak memory, 10M to 1M events", peaks["working", 10] / peaks["working", 1], most=1.2)
    held = (peaks["stalled", 10] - peaks["working", 1]) / (MAX_QUEUED_BYTES >> 20)
    ratio("memory held for stalled storage, to the queue's limit", held, most=1.25)
