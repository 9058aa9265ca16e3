"""A run's life on the driver: start, flush, and close with corrections."""

import contextlib
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from bigdl_tb.errors import WriteError
from bigdl_tb.run.aggregator import Aggregator
from bigdl_tb.run.combine import Point
from bigdl_tb.run.logs.executor_logs import ExecutorLogs
from bigdl_tb.run.manifest import HEARTBEAT_SECONDS, Manifest, next_number
from bigdl_tb.run.resume import Resumer
from bigdl_tb.run.rewrite import recompute, rewrite
from bigdl_tb.run.spec import SUMMARIES, RunSpec
from bigdl_tb.run.stage_metrics import StageMetrics
from bigdl_tb.run.worker import release_worker
from bigdl_tb.storage.deadline import persist
from bigdl_tb.writer import lifetime
from bigdl_tb.writer.engine import Engine
from bigdl_tb.writer.patience import Patience

# Under `take` or `limit`, a block may end just after the action has returned.
_STRAGGLER_SECONDS = 2.0


class Driver:
    def __init__(self, spec: RunSpec, resume_step: int | None, spark_metrics: bool) -> None:
        self.spec = spec
        self.closed = self.forked = False
        self._close_lock = threading.RLock()
        self._raised_warning: Warning | None = None
        self._in_outage = False
        self._manifest: Manifest | None = None
        self._patience = Patience(spec.timeout_millis)
        # Each is given the seconds that it may wait, and may raise OSError.
        self.before_close: list[Callable[[float], None]] = []
        lifetime.watch(self)
        self.summaries: dict[str, Resumer] = {}
        for name in SUMMARIES:
            engine = Engine(
                spec.folder / name, self._patience, spec.flush_millis, suffix=f".{spec.id}"
            )
            engine.start()  # now, since no thread can start during exit
            self.summaries[name] = Resumer(engine, resume_step, self._warn)
        self._aggregator = Aggregator(
            spec, self.summaries, self._patience, self._warn, self._prepare
        )
        try:
            if not self._aggregator.catch_up(self._seconds(), once=True):
                error = self._read_error()
                if not (spec.raises and self._aggregator.catch_up(self._patience.seconds())):
                    self._fail(error)
        except BaseException:
            self._stop()
            raise
        if spark_metrics:
            engine = Engine(spec.folder / "spark", self._patience, spec.flush_millis)
            self.before_close.append(StageMetrics(engine, self._warn).close)

    def _after_fork(self) -> None:
        self.forked = True

    def flush(self, *, settle: bool = True) -> None:
        if self.closed:
            return
        if not self._aggregator.catch_up(self._seconds(), settle=settle):
            self._fail(self._read_error())
        elif self.flush_summaries():
            self._in_outage = False
        self._raise_warning()

    def flush_summaries(self) -> bool:
        engines = [] if self.closed else [summary.engine for summary in self.summaries.values()]
        try:
            for engine in engines:
                engine.hurry()
            for engine in engines:
                engine.flush(self._seconds())
        except WriteError as error:
            self._fail(error)
            return False
        return True

    def series_keys(self) -> list[tuple[str, str]]:
        """Each summary and tag that the workers have logged."""
        return list(self._aggregator.reducer.series)

    def preview(self, summary: str, tag: str) -> dict[int, Point | None]:
        """The points of a tag that closing now would add or change."""
        with self._aggregator.lock:
            series = self._aggregator.reducer.series.get((summary, tag))
            return series.preview() if series and not self.closed else {}

    def close(self) -> None:
        if self.forked:
            return
        with self._close_lock:
            if self.closed:
                return
            self.closed = True
            try:
                failures = self._finish()
            finally:
                self._stop()
            if failures:
                text = f"the summaries in {self.spec.folder} are incomplete: {failures[0]}"
                self.spec.fail(WriteError(text))
            self._raise_warning()

    def _finish(self) -> list[object]:
        """Returns what went wrong."""
        failures: list[object] = []

        def attempt(action: Callable[[float], object]) -> None:
            try:
                action(self._patience.seconds(last_chance=True))
            except OSError as error:
                failures.append(error)

        for action in self.before_close:
            attempt(action)
        if own := release_worker(self.spec.id):
            attempt(lambda seconds: own.close(min(seconds, own.patience.seconds(last_chance=True))))
        attempt(self._read_to_the_end)
        self._aggregator.stop()
        self._aggregator.settle_what_was_read()
        for summary in self.summaries.values():
            summary.engine.hurry(close=True)
        for summary in self.summaries.values():
            attempt(summary.engine.close)
        if not failures:
            with contextlib.suppress(OSError):  # no point rests on it
                self._aggregator.logs.tidy()
            attempt(lambda seconds: persist(self._correct, seconds))
            attempt(lambda seconds: persist(lambda: self._announce(closed=True), seconds))
        aggregator = self._aggregator
        if aggregator.reducer.lost_records or aggregator.logs.missed_some or aggregator.damaged:
            failures.append("some of what the workers logged was dropped or could not be read")
        if unfinished := aggregator.reducer.unfinished():
            slots = ", ".join(repr(block.slot[1]) for block in unfinished[:5])
            self._warn(f"the run was closed before the blocks of these slots had ended: {slots}")
        return failures

    def _read_to_the_end(self, seconds: float) -> None:
        until = time.monotonic() + _STRAGGLER_SECONDS
        while self._aggregator.catch_up(seconds, everything=True):
            with self._aggregator.lock:
                if time.monotonic() > until or not self._aggregator.reducer.unfinished():
                    return
            time.sleep(0.2)
        raise self._read_error()

    def _correct(self) -> None:
        """Write again what late or outranked values have changed."""
        changes: dict[str, dict[tuple[str, int], Point | None]] = defaultdict(dict)
        all_series = self._aggregator.reducer.series
        if stale := [series.stale for series in all_series.values() if series.stale]:
            steps = min(first for first, _ in stale), max(last for _, last in stale)
            warned = self._aggregator.reducer.warned
            points = recompute(self._reopen, self.spec.id, steps, self._warn, warned)
            for name, tag, step, point in points:
                changes[name][tag, step] = point
        for (name, tag), series in all_series.items():
            changes[name] |= {(tag, step): point for step, point in series.corrections().items()}
        for name, changed in changes.items():
            rewrite(self.spec.folder / name, changed)

    def _reopen(self) -> ExecutorLogs:
        def refuse(text: str) -> None:
            raise OSError(text)

        return ExecutorLogs(self.spec.executors, refuse, since=self.spec.started)

    def _prepare(self) -> None:
        if self._manifest is None:
            self.spec.folder.require_folder()
            self._manifest = Manifest(
                self.spec.id, next_number(self.spec.folder), self.spec.started
            )
        for summary in self.summaries.values():
            summary.learn(self.spec.id)
        manifest = self._manifest
        if not self.spec.manifest:
            self._announce()
            self.spec = replace(self.spec, manifest=manifest.file(self.spec.folder).path)
        elif time.time() - manifest.seen > HEARTBEAT_SECONDS or manifest.resumes != self._resumes():
            try:
                self._announce()
            except OSError:
                manifest.resumes = self._resumes()  # the next heartbeat stores it

    def _announce(self, closed: bool = False) -> None:
        assert self._manifest
        self._manifest.resumes, self._manifest.closed = self._resumes(), closed
        self._manifest.store(self.spec.folder)

    def _resumes(self) -> dict[str, int]:
        return {name: s.step for name, s in self.summaries.items() if s.step is not None}

    def _stop(self) -> None:
        self.closed = True
        self._aggregator.stop()
        for summary in self.summaries.values():
            summary.engine.abandon()

    def _seconds(self) -> float:
        return self._patience.timeout_seconds if self.spec.raises else self._patience.seconds()

    def _read_error(self) -> WriteError:
        cause = self._aggregator.error
        if cause and not isinstance(cause, OSError):
            raise cause
        error = WriteError(f"cannot use {self.spec.folder}: {cause or 'storage gave no answer'}")
        error.__cause__ = cause
        return error

    def _fail(self, error: WriteError) -> None:
        if self.spec.raises or not self._in_outage:
            self._in_outage = True
            self.spec.fail(error)

    def _warn(self, warning: str | Warning) -> None:
        try:
            warnings.warn(
                RuntimeWarning(warning) if isinstance(warning, str) else warning, stacklevel=1
            )
        except Warning as raised:  # under `-W error`, it belongs on the caller's thread
            self._raised_warning = self._raised_warning or raised

    def _raise_warning(self) -> None:
        raised, self._raised_warning = self._raised_warning, None
        if raised:
            raise raised
