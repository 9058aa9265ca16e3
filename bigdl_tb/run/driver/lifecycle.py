"""`Driver`: the driver's side of a `Run`, from its start to its close."""

import contextlib
import threading
import time
import warnings
import weakref
from collections.abc import Callable
from concurrent import futures
from dataclasses import replace
from typing import Any

from bigdl_tb.errors import WriteError
from bigdl_tb.run import backchannel
from bigdl_tb.run.driver.ending import Ending, start_unless_lazy_is_safe
from bigdl_tb.run.driver.figures import FigureWriter
from bigdl_tb.run.driver.poller import Poller
from bigdl_tb.run.driver.presence import Presence
from bigdl_tb.run.driver.recovery import live_here
from bigdl_tb.run.driver.run_log import RunLog
from bigdl_tb.run.driver.spark_monitor import SparkMonitor
from bigdl_tb.run.driver.subscribers import OnHparams, OnScalar, Subscription
from bigdl_tb.run.driver.watches import Watches
from bigdl_tb.run.failures import describe
from bigdl_tb.run.layout import STAGES, is_below
from bigdl_tb.run.pyspark_private import call_before_stop
from bigdl_tb.run.reduce.gaps import gaps_text
from bigdl_tb.run.reduce.series import Settled, TagSeries
from bigdl_tb.run.reduce.shares import share_of
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.run.worker.process import release_worker
from bigdl_tb.storage.deadline import in_background, retry_for
from bigdl_tb.storage.session import spark_context
from bigdl_tb.text.words import listed
from bigdl_tb.writer import lifetime
from bigdl_tb.writer.engine import Engine
from bigdl_tb.writer.timeout import Deadline

# Under `take` or `limit`, a block may end just after the action has returned.
_STRAGGLER_SECONDS = 2.0
_ENDING_SECONDS = 0.5  # how long the last write of the manifest waits, once storage has failed

_on_spark: "weakref.WeakSet[Driver]" = weakref.WeakSet()
_kept_open: dict["Driver", object] = {}


class Driver:
    """Builds the parts of a live run, connects them, and flushes and closes them in order.

    The program's threads call it. They never read storage themselves, but ask the poller and wait
    for it up to a deadline.
    """

    def __init__(self, spec: RunSpec, spark_metrics: bool) -> None:
        self._spec = spec
        self.closed = self.forked = False
        self._close_lock = threading.RLock()
        self._closing = self._in_outage = False
        # An error from a background thread, which the next `flush` or `close` raises.
        self._deferred: Exception | None = None
        self._deadline = Deadline(spec.timeout_millis)
        # Each hook is given the seconds that it may wait, and can still log.
        self.before_close: list[Callable[[float], None]] = []
        self.after_close: list[Callable[[], None]] = []
        lifetime.watch(self)
        live_here.add(spec.id)
        self._presence = Presence(spec, self._on_removal)
        self.log = RunLog(spec, self._presence, self._deadline, self.warn, self._on_lost)
        self.figures = FigureWriter(spec.folder, self.log, self.warn)
        self.watches = Watches(self.figures, self.warn)
        self.spark_monitor = SparkMonitor(spec)
        self._poller = Poller(
            spec,
            log=self.log,
            presence=self._presence,
            figures=self.figures,
            watches=self.watches,
            spark=self.spark_monitor,
            deadline=self._deadline,
            warn=self.warn,
        )
        self.announcer = self._poller.announcer
        self._stage_engine: Engine | None = None
        self.ending = Ending(spec, self._on_sigterm)
        try:
            answered = self._poller.catch_up(self._seconds(), once=True)
            self.log.begin()
            if not answered:
                error = self._read_error()
                if not (spec.raises and self._poller.catch_up(self._deadline.seconds())):
                    self._fail(error)
        except BaseException:
            self._stop()
            raise
        if context := spark_context():
            self.follow(context)
        if spark_metrics:
            self._stage_engine = Engine(spec.folder / STAGES, self._deadline, spec.flush_millis)
            start_unless_lazy_is_safe(self._stage_engine)
            self.spark_monitor.log_stage_metrics(self._stage_engine, self.warn)

    @property
    def spec(self) -> RunSpec:
        spec, manifest = self._spec, self._presence.stored_at
        if (spec.manifest, spec.closed) != (manifest, self.closed):
            spec = self._spec = replace(spec, manifest=manifest, closed=self.closed)
        return spec

    @property
    def is_live(self) -> bool:
        """Whether the run is open, and this is its process and not a forked child."""
        return not self.closed and not self.forked

    def _after_fork(self) -> None:
        self.forked = True

    def flush(self, *, settle: bool = True) -> None:
        """Read the workers' logs, and store all points.

        With `settle`, steps that more values might still join get their points too.
        """
        if self.closed:
            return
        if not self._poller.catch_up(self._seconds(), settle=settle):
            self._fail(self._read_error())
        elif self.flush_summaries():
            self._in_outage = False
        if settle:
            self.log.subscribers.wait(self._deadline.timeout_seconds)
        self._raise_deferred()

    def subscribe(self, on_scalar: OnScalar, on_hparams: OnHparams | None = None) -> None:
        self.log.subscribers.append(Subscription(on_scalar, on_hparams, self.warn))

    def follow(self, context: Any) -> None:
        """Monitor this SparkContext, and arrange to ask it one last time before it stops."""
        self.spark_monitor.start()
        self._presence.note_session()
        _on_spark.add(self)
        call_before_stop(context, _before_spark_stops)

    def keep_open(self, in_use: object) -> None:
        """Hold `in_use`, so that the run stays open even if the program drops its `Run`."""
        if self.is_live:
            _kept_open[self] = in_use

    def why_no_point(self, summary: str, tag: str) -> str | None:
        """Return why logged steps of this tag have no point, as of the last `preview`."""
        with self._poller.lock:
            gaps = self._poller.reducer.gaps().items()
        return gaps_text(
            {key: steps for key, steps in gaps if key[0] == summary and is_below(tag, key[1])}
        )

    def flush_summaries(self) -> bool:
        """Store what has been written to the summaries, and return whether that succeeded."""
        engines = [] if self.closed else self.log.engines
        try:
            for engine in engines:
                engine.hurry()
            for engine in engines:
                engine.flush(self._seconds())
        except WriteError as error:
            self._fail(error)
            return False
        return True

    def preview(self, wanted: Callable[[TagSeries], bool]) -> tuple[list[Settled], list[Settled]]:
        """Return the wanted series' points that closing now would add, and that it would change."""
        with self._poller.lock:
            return ([], []) if self.closed else self._poller.reducer.preview(wanted)

    def came_late(self, summary: str, tag: str) -> bool:
        """Return whether a worker has logged this tag after the run closed."""
        with contextlib.suppress(OSError):
            return self.closed and not self.forked and self._poller.came_late(summary, tag)
        return False

    def close(self) -> None:
        if self.forked:
            return
        with self._close_lock:
            if self._closing or self.closed:
                return
            self._closing = True
            try:
                self.ending.guess()
                self._presence.note_session()
                failures = self._finish()
                self.log.subscribers.wait(self._deadline.timeout_seconds)
            finally:
                self._stop()
            for hook in self.after_close:
                hook()
            for failure in failures:
                if not isinstance(failure, OSError):
                    raise failure
            if failures:
                text = f"the summaries in {self._spec.folder} are incomplete: {failures[0]}"
                self._spec.fail(WriteError(text))
            self._raise_deferred()

    def _finish(self) -> list[Exception]:
        """Do every step of closing, whatever earlier steps raise, and return their errors."""

        def attempt(action: Callable[[float], object]) -> list[Exception]:
            try:
                action(self._deadline.seconds(last_chance=True))
            except Exception as error:
                return [error]
            return []

        hook_errors = [error for hook in self.before_close for error in attempt(hook)]
        self.closed, poller, failures = True, self._poller, []
        if worker := release_worker(self._spec.id):  # blocks have run in this process too
            seconds = worker.deadline.seconds(last_chance=True)
            failures += attempt(lambda most: worker.close(min(most, seconds)))
        failures += attempt(self._read_to_the_end)
        poller.stop()
        poller.settle_what_was_read()
        self.announcer.announce_the_rest()
        for engine in self.log.engines:
            engine.hurry(close=True)
        for engine in self.log.engines:
            failures += attempt(engine.close)
        is_stored, attempts = not failures, poller.reducer.attempts
        if attempts.lost_records or poller.logs.missed_some or poller.damaged:
            text = "some of what the workers logged was dropped or could not be read"
            failures.append(OSError(text))
        self.spark_monitor.close(self._deadline.seconds() if is_stored else 0)
        if self._stage_engine:  # no point depends on it, so its failure leaves the run complete
            hook_errors += attempt(self._stage_engine.close)
        lacking = poller.why_incomplete()
        incomplete = describe(failures[0], self._spec.folder) if failures else lacking
        has_raised = bool(self.ending.error)
        self.ending.error = self.ending.error or self.spark_monitor.tasks.first_abort()
        has_manifest = self._presence.end(self.ending, incomplete)
        if is_stored:
            poller.logs.tidy()
            failures += attempt(lambda seconds: retry_for(self._store_as_closed, seconds))
        elif has_manifest:  # the manifest is not marked closed, so the next run recovers points
            futures.wait([in_background(self._presence.store)], _ENDING_SECONDS)
        if (gaps := gaps_text(poller.reducer.gaps())) and not has_raised:
            self.warn(gaps)
        elif unfinished := attempts.unfinished():
            shares = listed([str(share_of(block)) for block in unfinished])
            self.warn(f"the run was closed before the blocks of {shares} had ended")
        return hook_errors + failures

    def _read_to_the_end(self, seconds: float) -> None:
        """Poll until all blocks have ended, or for 2 s at most, and then settle every step."""
        poller, until = self._poller, time.monotonic() + _STRAGGLER_SECONDS
        settle = False
        while poller.catch_up(seconds, closing=True, settle=settle):
            if settle:
                return
            with poller.lock:
                settle = time.monotonic() > until or not poller.reducer.attempts.unfinished()
            time.sleep(0 if settle else 0.2)
        raise self._read_error()

    def _store_as_closed(self) -> None:
        self._presence.store(closed=True)

    def _on_sigterm(self) -> None:
        """The status goes first, since YARN's SIGKILL follows in 250 ms."""
        if self._presence.end(self.ending):
            self._presence.store()
        self.announcer.announce_the_rest()
        self.flush_summaries()
        self.announcer.store()

    def _stop(self) -> None:
        self.closed = True
        self.ending.forget()
        for subscription in self.log.subscribers:
            subscription.end()
        live_here.discard(self._spec.id)
        backchannel.stop_listening(self._spec.id)
        _kept_open.pop(self, None)
        self._poller.stop()
        self.spark_monitor.stop()
        for engine in self.log.engines:
            engine.abandon()

    def _ask_spark_for_the_last_time(self) -> None:
        if self.is_live:
            self._poller.catch_up(self._deadline.seconds(), once=True)
            self.spark_monitor.before_stop(self._deadline.seconds())

    def _seconds(self) -> float:
        """Return how long to wait for storage. With on_error="warn", an outage costs one wait."""
        return self._deadline.timeout_seconds if self._spec.raises else self._deadline.seconds()

    def _read_error(self) -> WriteError:
        cause = self._poller.error
        if cause and not isinstance(cause, OSError):
            raise cause
        error = WriteError(f"cannot use {self._spec.folder}: {cause or 'storage gave no answer'}")
        error.__cause__ = cause
        return error

    def _fail(self, error: WriteError) -> None:
        """Raise the error, or warn once for each outage, as `on_error` says."""
        if self._spec.raises or not self._in_outage:
            self._in_outage = True
            self._spec.fail(error)

    def _on_removal(self) -> None:
        self._on_lost(f"{self._spec.folder} was removed while the run was live, with its logs")

    def _on_lost(self, text: str) -> None:
        if self._spec.raises:
            self._deferred = self._deferred or WriteError(text)
        else:
            self.warn(text)

    def warn(self, warning: str | Warning) -> None:
        try:
            warnings.warn(
                RuntimeWarning(warning) if isinstance(warning, str) else warning, stacklevel=1
            )
        except Warning as raised:  # under `-W error`
            self._deferred = self._deferred or raised

    def _raise_deferred(self) -> None:
        raised, self._deferred = self._deferred, None
        if raised:
            raise raised


def _before_spark_stops() -> None:
    for driver in list(_on_spark):
        driver._ask_spark_for_the_last_time()
