"""The driver's thread: it follows the workers' logs, and writes the points that have settled."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator

from bigdl_tb.checkpoint import measures
from bigdl_tb.format.records import Record
from bigdl_tb.reader.cursor import damage_warning
from bigdl_tb.run.driver.announcer import Announcer
from bigdl_tb.run.driver.figures import FigureWriter
from bigdl_tb.run.driver.late_values import LateValues
from bigdl_tb.run.driver.presence import Presence
from bigdl_tb.run.driver.recovery import recover
from bigdl_tb.run.driver.run_log import RunLog
from bigdl_tb.run.driver.spark_monitor import SparkMonitor
from bigdl_tb.run.driver.verdicts import Judge
from bigdl_tb.run.driver.watches import Watches
from bigdl_tb.run.layout import is_below
from bigdl_tb.run.logs.budget import Budget
from bigdl_tb.run.logs.executor_logs import ExecutorLogs
from bigdl_tb.run.manifest import Manifest
from bigdl_tb.run.reduce.gaps import UNSTORED, gaps_text
from bigdl_tb.run.reduce.reducer import Reducer
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.run.worker.identity import worker_folder_name
from bigdl_tb.storage.location import Location
from bigdl_tb.storage.session import running_stages
from bigdl_tb.writer.health import ExecutorHealth
from bigdl_tb.writer.timeout import Deadline

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 0.25
_CALLS_TO_FREEZE = 2  # a poll may begin this many calls on storage that answers none


class Poller:
    """Does all of the driver's reading, so that no caller waits for storage without a deadline.

    It polls each second, and at once when `catch_up` asks. Requests are numbered: `_asked` is the
    latest, and `_answered` and `_failed` are the latest that a poll has served or failed to serve.
    """

    def __init__(
        self,
        spec: RunSpec,
        *,
        log: RunLog,
        presence: Presence,
        figures: FigureWriter,
        watches: Watches,
        spark: SparkMonitor,
        deadline: Deadline,
        warn: Callable[[str | Warning], None],
    ) -> None:
        self.reducer = Reducer(warn)
        self.announcer = Announcer(spec)
        self.judge = Judge(spec, log, spark)
        self.lock = threading.Lock()  # guards the reducer, and the writing of its points
        self.error: Exception | None = None  # that the last poll raised
        self.damaged = False  # a worker's file had damaged bytes
        self._spark = spark
        self._spec, self._log, self._presence, self._figures = spec, log, presence, figures
        self._watches, self._deadline, self._warn = watches, deadline, warn
        self._changed = threading.Condition()
        self._asked = self._answered = self._failed = self._settle_up_to = 0
        self._closing = self._stopped = False
        self._budget = Budget(lambda: spec.folder.store.calls, spec.calls_per_second)
        self._calls_begun = self._answers = 0  # they tell slow storage from frozen storage
        self._health = ExecutorHealth()
        self._own_folder = worker_folder_name(spec)
        # By worker: how many records have gone to monitoring, and how many have been read since
        # the logs were last opened. A record that is read again must not be counted again.
        self._monitored: Counter[str] = Counter()
        self._read: Counter[str] = Counter()
        self._late: set[tuple[str, str]] = set()  # summaries and tags logged after the close
        self.logs = self._open_logs(warn)
        self._late_values = LateValues(spec.id, log, self.lock, self._read_again, warn)
        self._thread = threading.Thread(target=self._run, name="bigdl_tb.Run", daemon=True)
        self._thread.start()

    def catch_up(
        self, seconds: float, *, settle: bool = False, closing: bool = False, once: bool = False
    ) -> bool:
        """Wait for a complete poll that starts after this call, and return whether one came.

        `settle` has it write every step, and `closing` has it read every file. `once` gives up at
        the first poll that fails.
        """
        with self._changed:
            asked = self._asked = self._asked + 1
            self._closing |= closing
            if settle:
                self._settle_up_to = asked
            self._changed.notify_all()

            def done() -> bool:
                return self._answered >= asked or (once and self._failed >= asked) or self._stopped

            # The deadline is for storage that does not answer, not for a long backlog.
            calls, answers = self._calls_begun, self._answers
            while not self._changed.wait_for(done, seconds) and seconds and not self.error:
                at_work = self._answers > answers or self.lock.locked()
                if not at_work and self._calls_begun - calls <= _CALLS_TO_FREEZE:
                    break
                calls, answers = self._calls_begun, self._answers
            if not done():
                self._deadline.ran_out(self)
            return self._answered >= asked

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        if self._answered >= self._asked:
            self._thread.join(self._deadline.seconds())
        self._health.end()

    def settle_what_was_read(self) -> None:
        with self.lock:
            if not self.reducer.attempts.is_over:
                self.reducer.end()
            self._log.put_settled(self.reducer.settle())

    def why_incomplete(self) -> str | None:
        """Return why some points are missing, if any are. Call it after `stop`."""
        late, attempts = self.judge.late_records.items(), self.reducer.attempts
        if text := gaps_text(self.reducer.gaps()):
            return text
        if any(not attempts.has_seen(stage, blocks) for stage, blocks in late):
            return UNSTORED
        return self._watches.cut_short()

    def came_late(self, summary: str, tag: str) -> bool:
        """Return whether a worker has logged this tag since `stop`. Raises OSError."""
        with self.lock:
            if not self._thread.is_alive():
                for _, record in self.logs.poll():
                    if record.run == self._spec.id:
                        self._late |= {(record.summary, values.tag) for values in record.values}
            return any(name == summary and is_below(tag, logged) for name, logged in self._late)

    def _run(self) -> None:
        while not self._stopped:
            with self._changed:
                asked, settle = self._asked, self._settle_up_to > self._answered
                closing = self._closing
            started = time.monotonic()
            try:
                self._poll(asked > self._answered, settle, closing)
            except Exception as error:
                self.error = error
            else:
                self.error = None
                self._deadline.recovered(self)
            with self._changed:
                if self.error:
                    self._failed = asked
                else:
                    self._answered = asked
                self._changed.notify_all()
                waiting = self._asked > self._answered and self._deadline.seconds()
                pause = _RETRY_SECONDS if waiting else started + _POLL_SECONDS - time.monotonic()
                self._changed.wait_for(lambda n=asked: self._asked > n or self._stopped, pause)  # type: ignore[misc]

    def _poll(self, asked: bool, settle: bool, closing: bool) -> None:
        self._spark.start()  # the program may have made its SparkContext after the run
        self._presence.begin(self._recover)
        self._presence.renew(look=asked)
        running = running_stages() if self._watches.are_under_way and not asked else None
        self._read_and_judge(settle, closing)
        if asked and self.judge.needs_another_reading:
            self._read_and_judge(settle, closing)
        with self._or_read_anew():
            if self._stopped:
                return
            self.reducer.end_reading()
            if closing and settle:
                self.reducer.end()
            self._log.put_settled(self.reducer.settle(patient=not settle))
            self._watches.write(asked=asked, settle=settle, running=running)
            if settle:
                self._watches.warn_of_unfinished(closing=closing)
        self._late_values.correct(self.reducer, now=asked)
        self._figures.do_chores()
        self._log.put_in_order(now=settle, on_progress=self._on_answer)

    def _read_and_judge(self, settle: bool, closing: bool) -> None:
        """Give the reducer the workers' new records, and then the verdicts on their stages."""
        read_from = time.time()
        for worker, record in self._new_records(closing):
            with self._or_read_anew():
                if (block := self.reducer.add(record)) is None:
                    continue
                self.announcer.add(worker, record, block)
                self._log.note_fit(record)
                if record.watch:
                    self._watches.add(record, block)
                if self.reducer.is_over_limit or not self._answers % 16:
                    self._log.put_settled(self.reducer.shed())
        self._announce(settle)
        verdicts = self.judge.verdicts(list(self.reducer.attempts.unjudged), read_from)
        for name in self.reducer.take_new_summaries():
            self._log.open(name)
        with self._or_read_anew():
            if self._stopped:
                return
            for verdict in verdicts:
                self.reducer.add(verdict)

    def _announce(self, settle: bool) -> None:
        if not self._stopped:  # otherwise the reading was cut short
            self.announcer.end_reading()
            if settle:
                self.announcer.announce_the_rest()
            self.announcer.store()

    def _recover(self, manifest: Manifest) -> None:
        recover(self._spec, manifest, self._log, self._warn, self._on_answer)

    def _new_records(self, everything: bool) -> Iterator[tuple[str, Record]]:
        try:
            for worker, record in self.logs.poll(everything=everything):
                if self._stopped:
                    return
                self._on_answer()
                if record.run == self._spec.id:
                    if not record.verdict:
                        self._monitor(worker, record)
                    yield worker, record
        except OSError:
            raise  # the next poll goes on where this one stopped
        except Exception:
            with self._or_read_anew():
                raise

    @contextlib.contextmanager
    def _or_read_anew(self) -> Iterator[None]:
        """Hold the lock, and start again from the logs' first record if the body raises.

        After an error such as a MemoryError, nobody knows which records the reducer has taken in.
        """
        with self.lock:
            try:
                yield
            except Exception:
                self.reducer, self.logs = self.reducer.restarted(), self._open_logs(self._warn)
                self._read.clear()
                self._watches.restart()
                self.announcer.restart()
                raise

    def _read_again(self) -> Iterator[Record]:
        """Yield all of the run's records from the start, for a correction of old steps."""
        logs = self._open_logs(None)
        for _, record in logs.poll(everything=True):
            self._on_answer()
            if self._stopped:
                raise OSError("the run has been closed")
            if record.run == self._spec.id:
                yield record
        if logs.missed_some and not self.logs.missed_some:
            raise OSError("some of the executors' logs could not be read again")

    def _open_logs(self, warn: Callable[[str], None] | None) -> ExecutorLogs:
        return ExecutorLogs(
            self._spec.executors,
            warn or (lambda _: None),
            since=self._spec.started,
            retry_seconds=self._deadline.timeout_seconds / 2,
            pace=self._pace,
            on_damage=self._on_damage if warn else lambda *_: None,
        )

    def _monitor(self, worker: str, record: Record) -> None:
        """Pass a record's writer health and checkpoint measures on to `monitoring`, once."""
        self._read[worker] += 1
        if self._read[worker] <= self._monitored[worker]:
            return
        self._monitored[worker] += 1
        if worker != self._own_folder:  # this process counts its own
            self._health.add(worker, record.health)
        for fields in record.measures:
            with contextlib.suppress(TypeError, ValueError):  # written by another release
                measures.publish(measures.Measure(*fields))

    def _on_answer(self) -> None:
        self._answers += 1

    def _pace(self) -> None:
        self._calls_begun += 1
        if (pause := self._budget.pause()) > 0:
            with self._changed:
                self._changed.wait_for(lambda: self._stopped, pause)

    def _on_damage(self, file: Location, start: int, end: int) -> None:
        self.damaged = True
        self._warn(damage_warning(file, start, end))
