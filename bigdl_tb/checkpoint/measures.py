"""Measurements as plain data, so that a worker can send them in its log, with no Prometheus."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Measure(NamedTuple):
    metric: str
    value: float | str
    step: int | None
    labels: dict[str, str]


Listener = Callable[[Measure], None]

# Hear what this process measures, and what its runs' workers do.
listeners: list[Listener] = []
# The open `run.task()` block, which sends them to the driver.
block: ContextVar[Listener | None] = ContextVar("bigdl_tb.block", default=None)
_marks: dict[str, float] = {}


def report(metric: str, value: float | str, step: int | None = None, **labels: str) -> None:
    measure = Measure(metric, value, step, labels)
    publish(measure)
    if forward := block.get():
        forward(measure)


def publish(measure: Measure) -> None:
    from bigdl_tb.checkpoint.metrics import apply

    apply(measure)
    for listener in list(listeners):
        listener(measure)


def first_use(api_label: str) -> None:
    _marks.setdefault(api_label, time.monotonic())


@contextlib.contextmanager
def checkpoint_call(
    kind: str, api_label: str, step: int | None, *, timed: bool = True
) -> Iterator[None]:
    """Counts a "write" or a "read", and times it if it succeeds."""
    first_use(api_label)
    report(f"checkpoint_{kind}_calls", 1, api_label=api_label)
    started = time.perf_counter()
    yield
    if timed:
        seconds = time.perf_counter() - started
        report(f"checkpoint_{kind}_duration_seconds", seconds, step, api_label=api_label)


def checkpoint_written(api_label: str, size: int | None) -> None:
    now = time.monotonic()
    before, _marks[api_label] = _marks.get(api_label, now), now
    report("training_time_saved_seconds", max(0.0, now - before), api_label=api_label)
    if size is not None:
        megabytes = (size + 50_000_000) // 100_000_000 * 100
        report("checkpoints_by_size", 1, api_label=api_label, filesize=str(megabytes))


def _forget() -> None:
    listeners.clear()
    _marks.clear()


os.register_at_fork(after_in_child=_forget)
