"""Many workers in one process, each with the real block, writer, folder and file."""

import contextlib
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

from bigdl_tb.run.spec import RunSpec
from bigdl_tb.run.worker import process
from bigdl_tb.run.worker.identity import new_record
from bigdl_tb.run.worker.task_log import TaskLog

TAGS = [f"tag {n}" for n in range(10)]


@contextlib.contextmanager
def in_another_process(work: Callable[..., None], *args: Any) -> Iterator[Any]:
    process = multiprocessing.get_context("spawn").Process(target=work, args=args)
    process.start()
    try:
        yield process
        process.join()
        assert process.exitcode == 0
    finally:
        process.kill()


def open_block(spec: RunSpec, number: int, parts: int | None) -> TaskLog:
    name = f"{int(time.time())}.host{number}.1"
    log = TaskLog(spec, new_record(spec, "train", None, number, parts))
    with mock.patch.object(process, "worker_folder_name", return_value=name):
        own = process.Worker(spec)
    with mock.patch.object(process.Worker, "enter", return_value=own):
        own._open.add(log.__enter__())
    return log


def end_block(log: TaskLog) -> None:
    log.__exit__(None)
    log._entered().engine.close()


def long_tasks(spec: RunSpec, count: int, steps: int, start: float, pause: float) -> None:
    """From `start` on, each logs its number plus the step under ten tags, after each `pause`."""
    logs = []
    for number in range(count):  # spread out, as are their flushes from then on
        logs.append(open_block(spec, number, count))
        time.sleep(max(0.0, start - time.time()) / (count - number))
    for step in range(1, steps + 1):
        time.sleep(max(0.0, start + step * pause - time.time()))
        for number, log in enumerate(logs):
            for tag in TAGS:
                log.add_scalar(tag, number + step, step)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(end_block, logs))


def busy_tasks(spec: RunSpec, count: int, tags: list[str], steps: int) -> None:
    """One after another, each logs its number plus the step, as fast as it can."""
    for number in range(count):
        log = open_block(spec, number, None)
        for step in range(steps):
            for tag in tags:
                log.add_scalar(tag, number + step, step)
        end_block(log)
