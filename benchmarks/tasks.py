"""The way from a block to a summary, in values for each second of CPU time, on all threads."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorboardX

import bigdl_tb
from benchmarks import simulated_workers
from benchmarks.report import medians, ratio, show
from benchmarks.services import Services

WORKERS, STEPS = 40, 2000
TAGS = simulated_workers.TAGS[:5]
BLOCK_STEPS, PEER_STEPS = 100_000, 8000


def log_steps(add_scalar: Callable[..., Any], steps: int) -> None:
    for step in range(steps):
        for tag in TAGS:
            add_scalar(tag, step * 0.5, step)


def peer_rate(services: Services) -> float:
    with services.folder() as folder:
        started = time.process_time()
        with tensorboardX.SummaryWriter(folder, max_queue=100_000) as writer:
            log_steps(writer.add_scalar, PEER_STEPS)
        return PEER_STEPS * len(TAGS) / (time.process_time() - started)


def block_rate(services: Services) -> float:
    with services.folder() as folder:
        with bigdl_tb.Run(folder, "a") as run:
            spec = replace(run.__getstate__(), closed=False)  # or the driver's work would count
        started = time.process_time()
        log = simulated_workers.open_block(spec, 0, None)
        log_steps(log.add_scalar, BLOCK_STEPS)
        simulated_workers.end_block(log)
        return BLOCK_STEPS * len(TAGS) / (time.process_time() - started)


def driver_rate(services: Services) -> float:
    with services.folder() as folder:
        started = time.process_time()
        with bigdl_tb.Run(folder, "a") as run:
            arguments = run.__getstate__(), WORKERS, TAGS, STEPS
            with simulated_workers.in_another_process(simulated_workers.busy_tasks, *arguments):
                pass
        taken = time.process_time() - started
        values = [value for _, value, _ in run.train.read_scalar(TAGS[-1])]
        np.testing.assert_array_equal(values, np.arange(STEPS) + (WORKERS - 1) / 2)
        return WORKERS * STEPS * len(TAGS) / taken


def run(services: Services) -> None:
    works = {"tensorboardX": peer_rate, "a block": block_rate, "the driver": driver_rate}
    rates = medians({name: partial(work, services) for name, work in works.items()})
    for name, rate in rates.items():
        show(f"values, {name}", rate, "/CPU s")
    ratio("a block, to tensorboardX", rates["a block"] / rates["tensorboardX"], least=25)
    ratio("the driver, to tensorboardX", rates["the driver"] / rates["tensorboardX"], least=50)
