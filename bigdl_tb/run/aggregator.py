"""The driver's thread: it follows the workers' logs, and writes the points that have settled."""

import contextlib
import threading
import time
from collections.abc import Callable

from bigdl_tb.checkpoint import measures
from bigdl_tb.format.events import value_event
from bigdl_tb.format.records import Record
from bigdl_tb.reader.cursor import damage_warning
from bigdl_tb.run.combine import Point
from bigdl_tb.run.identity import worker_folder_name
from bigdl_tb.run.logs.budget import Budget
from bigdl_tb.run.logs.executor_logs import QUIET_SECONDS, ExecutorLogs
from bigdl_tb.run.reducer import Reducer
from bigdl_tb.run.resume import Resumer
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.storage.location import Location
from bigdl_tb.writer.health import ExecutorHealth
from bigdl_tb.writer.patience import Patience

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 0.25
_STEPS_TO_FREEZE = 2  # a poll may begin this many calls on storage that answers none


class Aggregator:
    """`prepare` runs on this thread before each poll, so that no caller waits on storage."""

    def __init__(
        self,
        spec: RunSpec,
        summaries: dict[str, Resumer],
        patience: Patience,
        warn: Callable[[str | Warning], None],
        prepare: Callable[[], None],
    ) -> None:
        self.reducer = Reducer(warn)
        self.lock = threading.Lock()  # over the reducer, and the writing of its points
        self.error: Exception | None = None
        self.damaged = False
        self._spec = spec
        self._summaries = summaries
        self._patience = patience
        self._warn = warn
        self._prepare = prepare
        self._changed = threading.Condition()
        self._asked = self._answered = self._failed = self._settle_up_to = 0
        self._everything = self._stopped = False
        self._budget = Budget(spec.folder.store, spec.calls_per_second)
        self._records_read = self._steps_done = 0
        self._health = ExecutorHealth()
        self._own_folder = worker_folder_name(spec)
        self.logs = ExecutorLogs(
            spec.executors,
            warn,
            since=spec.started,
            patience_seconds=patience.timeout_seconds / 2,
            quiet_seconds=max(QUIET_SECONDS, 4 * (spec.flush_millis or 0) / 1000),
            pace=self._pace,
            on_damage=self._on_damage,
        )
        self._thread = threading.Thread(target=self._run, name="bigdl_tb.Run", daemon=True)
        self._thread.start()

    def catch_up(
        self, seconds: float, *, settle: bool = False, everything: bool = False, once: bool = False
    ) -> bool:
        """Wait for a complete poll that starts after this call. `once` gives up at a failure."""
        with self._changed:
            asked = self._asked = self._asked + 1
            self._everything |= everything
            if settle:
                self._settle_up_to = asked
            self._changed.notify_all()

            def done() -> bool:
                return self._answered >= asked or (once and self._failed >= asked) or self._stopped

            # The deadline is for storage that does not answer, not for a long backlog.
            progress = self._steps_done + self._records_read
            while not self._changed.wait_for(done, seconds) and seconds and not self.error:
                before, progress = progress, self._steps_done + self._records_read
                if progress - before <= _STEPS_TO_FREEZE:
                    break
            if not done():
                self._patience.ran_out(self)
            return self._answered >= asked

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        if self._answered >= self._asked:
            self._thread.join(self._patience.seconds())
        self._health.end()

    def settle_what_was_read(self) -> None:
        with self.lock:
            self._write(self.reducer.settle())

    def _run(self) -> None:
        while not self._stopped:
            with self._changed:
                asked, settle = self._asked, self._settle_up_to > self._answered
                everything = self._everything
            started = time.monotonic()
            try:
                self._poll(settle, everything)
            except Exception as error:
                self.error = error
            else:
                self.error = None
                self._patience.recovered(self)
            with self._changed:
                if self.error:
                    self._failed = asked
                else:
                    self._answered = asked
                self._changed.notify_all()
                waiting = self._asked > self._answered and self._patience.seconds()
                pause = _RETRY_SECONDS if waiting else started + _POLL_SECONDS - time.monotonic()
                self._changed.wait_for(lambda n=asked: self._asked > n or self._stopped, pause)  # type: ignore[misc]

    def _poll(self, settle: bool, everything: bool) -> None:
        self._prepare()
        with self.lock:
            # Evidence counts only once every file has been read after it was seen.
            marks = self.reducer.ready()
        for worker, record in self.logs.poll(everything=everything):
            if self._stopped:
                return
            if record.run == self._spec.id:
                self._monitor(worker, record)
                with self.lock:
                    self.reducer.add(record)
                    self._records_read += 1
                    if not self._records_read % 16:
                        self._write(self.reducer.shed())
        with self.lock:
            if not self._stopped:
                self._write(self.reducer.settle(None if settle else marks))

    def _monitor(self, worker: str, record: Record) -> None:
        if worker != self._own_folder:  # this process counts its own
            self._health.add(worker, record.health)
        for fields in record.measures:
            with contextlib.suppress(TypeError, ValueError):  # of another release
                measures.publish(measures.Measure(*fields))

    def _write(self, points: list[Point]) -> None:
        for point in points:
            event = value_event(point.encode(), point.step, point.wall_time)
            self._summaries[point.summary].put(point.tag, point.step, event, 1)
        for name in {point.summary for point in points}:
            if self._spec.folder.store.grows:
                self._summaries[name].engine.hurry()

    def _pace(self) -> None:
        self._steps_done += 1
        if (pause := self._budget.pause()) > 0:
            with self._changed:
                self._changed.wait_for(lambda: self._stopped, pause)

    def _on_damage(self, file: Location, start: int, end: int) -> None:
        self.damaged = True
        self._warn(damage_warning(file, start, end))
