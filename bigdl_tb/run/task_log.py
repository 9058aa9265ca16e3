"""The block that `run.task()` opens on a worker."""

import math
import os
import threading
from collections.abc import Callable
from time import time
from typing import Any

from bigdl_tb.checkpoint import measures
from bigdl_tb.format.checks import check_array, check_number, check_step, check_tag
from bigdl_tb.format.events import value_event
from bigdl_tb.format.histogram import Histogram
from bigdl_tb.format.records import HISTOGRAM, REDUCES, Record, State, encode_record
from bigdl_tb.run.combine import fold
from bigdl_tb.run.identity import process_name
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.run.traces import store_trace
from bigdl_tb.run.worker import Worker
from bigdl_tb.writer.queue import Stats

_HEARTBEAT_SECONDS = 20.0
_SHORT_SECONDS = 1.0  # a block this short is spared the write that says that it has begun
# Partial sums are sent on at this many, so that a long block's memory and records stay small.
_MAX_PARTIALS = 4096
_HISTOGRAM_COST = 64


class TaskLog:
    """Logs one share's values. They count once the block has ended without an exception."""

    def __init__(self, spec: RunSpec, record: Record) -> None:
        self._spec = spec
        self._on_driver = spec.driver == process_name()
        self._outer: measures.Listener | None = None
        self._record = record
        self._lock = threading.RLock()
        self._worker: Worker | None = None
        self._pid = os.getpid()
        # By tag and step: the reduce, count of values, their weight, reduction and wall time.
        self._partials: dict[tuple[str, int], tuple[str, int, float, Any, float]] = {}
        self._cost = 0

    @property
    def stats(self) -> Stats:
        """The counts of this process's writer."""
        return self._entered().engine.stats

    def add_scalar(
        self, tag: str, value: Any, step: Any, *, weight: Any = 1.0, reduce: str = "mean"
    ) -> None:
        """Add to the point at `step`. `weight` weighs a mean; a value of weight 0 is ignored."""
        tag, value, step = check_tag(tag), check_number(value), check_step(step)
        weight = check_number(weight, "weight")
        if not 0 <= weight < math.inf:
            raise ValueError(f"weight must be finite and not negative, not {weight}")
        if not isinstance(reduce, str) or (how := reduce.strip().lower()) not in REDUCES:
            raise ValueError(f"reduce must be one of {', '.join(REDUCES)}, not {reduce!r}")
        with self._lock:
            worker, now = self._claim(tag, how), time()
            if weight:
                worker.engine.add_scalar(tag, value, step, now)
            self._add(tag, step, how, weight, value * weight if how == "mean" else value, now)

    def add_histogram(self, tag: str, values: Any, step: Any) -> None:
        """Add to the histogram at `step`."""
        tag, step, histogram = check_tag(tag), check_step(step), Histogram.of(check_array(values))
        with self._lock:
            worker, now = self._claim(tag, HISTOGRAM), time()
            worker.engine.put(value_event(histogram.to_value(tag), step, now), 1)
            self._cost += _HISTOGRAM_COST
            self._add(tag, step, HISTOGRAM, 1.0, histogram, now)

    def trace_handler(self) -> Callable[[Any], None]:
        """For `torch.profiler.profile(on_trace_ready=...)`: stores each trace in `profile/`."""
        patience = self._entered().engine.patience
        return lambda profiler: store_trace(self._spec, patience, profiler)

    def __enter__(self) -> "TaskLog":
        if self._worker:
            raise ValueError("a block opens once: call run.task() again")
        self._worker = Worker.enter(self._spec, self._tick)
        if not self._on_driver:  # which counts its own
            self._outer = measures.block.get()
            measures.block.set(self._add_measure)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if os.getpid() != self._pid:
            return  # the block is the parent's to end
        worker = self._entered()
        if measures.block.get() == self._add_measure:
            measures.block.set(self._outer)
        state: State = "ok" if kind is None else "closed" if kind is GeneratorExit else "failed"
        with self._lock:
            self._record.state = state
            if kind and state == "failed":
                # The class alone: a message may quote data or secrets.
                self._record.error, self._partials = kind.__name__, {}
            if not worker.engine.closed:
                self._send()
            elif state != "failed":
                raise ValueError("the run was closed before this block ended")
        try:
            worker.leave(self._tick)
        except OSError:
            if state != "failed":  # the task's own exception says more
                raise

    def _entered(self) -> Worker:
        if self._worker is None:
            raise ValueError("open the block first: `with run.task() as log:`")
        return self._worker

    def _claim(self, tag: str, how: str) -> Worker:
        worker = self._entered()
        if self._record.state != "open":
            raise ValueError("this run.task() block has ended")
        if os.getpid() != self._pid:
            raise ValueError("a forked process must open its own run.task() block")
        first = worker.reduces.setdefault((self._record.summary, tag), how)
        if first != how:
            raise ValueError(
                f"tag {tag!r} already has the reduce {first!r}, and cannot take {how!r}"
            )
        return worker

    def _add(self, tag: str, step: int, how: str, weight: float, value: Any, now: float) -> None:
        partial = self._partials.get((tag, step))
        if partial is None:
            # Kept at weight 0 too: it shows that this share has reached the step.
            partial = self._partials[tag, step] = how, 0, 0.0, None, now
            self._cost += 1
        if weight:
            value = fold(how, [partial[3], value]) if partial[1] else value
            self._partials[tag, step] = how, partial[1] + 1, partial[2] + weight, value, now
        if self._cost >= _MAX_PARTIALS:
            self._send()

    def _add_measure(self, measure: measures.Measure) -> None:
        with self._lock:
            if self._record.state == "open":
                self._record.measures.append(measure)

    def _tick(self) -> None:
        # Never wait here, on the writer's thread: the lock's holder may be waiting for it.
        if self._lock.acquire(blocking=False):
            try:
                record = self._record
                due = time() - record.time > (
                    _HEARTBEAT_SECONDS if record.serial else _SHORT_SECONDS
                )
                if record.state == "open" and (self._partials or record.measures or due):
                    self._send()
            except ValueError:
                pass  # the writer has just been closed
            finally:
                self._lock.release()

    def _send(self) -> None:
        record, engine = self._record, self._entered().engine
        record.time = time()
        record.values = [(*key, *partial) for key, partial in self._partials.items()]
        record.health = engine.health
        engine.put(encode_record(record), 1)
        record.serial, record.measures = record.serial + 1, []
        self._partials, self._cost = {}, 0
