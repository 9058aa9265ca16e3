"""Wrote the folders beside it, at 70a13e4. They are never written again."""

import os
import socket
import sys
from pathlib import Path

import numpy as np

import bigdl_tb

HERE = Path(sys.argv[1])
socket.gethostname = lambda: "host"

with bigdl_tb.Run(HERE, "digits") as run:
    for step in (1, 2, 3):
        run.train.add_scalar("Rate", 1 / step, step)
        for key, weight in enumerate([1, 3]):
            with run.task(key=key) as log:
                log.add_scalar("Loss", step + 4 * key, step, weight=weight)
                log.add_scalar("Rows", 10 * weight, step, reduce="sum")
                log.add_histogram("Weights", [key, step], step)
    with run.task("validation") as log:
        log.add_scalar("Loss", 7, 3, reduce="max")
bigdl_tb.Checkpoints(HERE / "checkpoints").save(3, {"w": np.arange(4.0)})

# A driver that is killed with nothing settled.
run = bigdl_tb.Run(HERE, "killed")
for key in range(2):
    with run.task(key=key) as log:
        for step in (1, 2):
            log.add_scalar("Loss", step + 2 * key, step)
os.kill(os.getpid(), 9)
