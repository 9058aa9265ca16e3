"""From starting a server to its first curve that reaches the last of a million points."""

import contextlib
import socket
import subprocess
import sys
import time
from functools import partial

from benchmarks.reading import write_scalars
from benchmarks.report import medians, ratio, show
from benchmarks.services import Services
from tests.board.support import served_curve

POINTS = 10**6


def first_full_curve(folder: str, *command: str) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = [f"--logdir={folder}", "--host=127.0.0.1", f"--port={port}"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", *command, *flags], **quiet) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError):
                    curve = served_curve(f"http://127.0.0.1:{port}/", "app/train", "Loss")
                    if curve and curve[-1][0] == POINTS - 1:
                        return time.perf_counter() - started
                # Rarely enough not to slow the loading.
                time.sleep((time.perf_counter() - started) / 50)
            raise RuntimeError(f"{command[0]} has ended")
        finally:
            server.kill()


def run(services: Services) -> None:
    with services.folder() as folder:
        write_scalars(folder, POINTS, tags=1)
        ours = medians({"": partial(first_full_curve, folder, "bigdl_tb", "serve")})[""]
        stock = first_full_curve(folder, "tensorboard.main", "--load_fast=false")
    show("first full curve, bigdl-tb serve", ours, "s")
    show("first full curve, TensorBoard's Python loader", stock, "s")
    ratio("first full curve, to TensorBoard's Python loader", ours / stock, most=0.1)
