"""A process's writer for one run, shared by all the blocks that the process opens."""

import os
import threading
import time
from collections.abc import Callable

from bigdl_tb.errors import WriteError
from bigdl_tb.run.identity import worker_folder_name
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.writer.engine import Engine
from bigdl_tb.writer.patience import Patience

# Spark reuses workers and never tells them that a run is over, so idle writers end by themselves.
# The next block then makes a new file, which is what wakes the driver's interest in the folder.
IDLE_SECONDS = 60.0
_MAX_IDLE_WRITERS = 2

_lock = threading.RLock()
_workers: dict[str, "Worker"] = {}


class Worker:
    def __init__(self, spec: RunSpec) -> None:
        if spec.manifest and not spec.folder.root and not os.path.exists(spec.manifest):
            raise WriteError(
                f"this worker cannot see the driver's log folder {spec.folder}: "
                "log to storage that all machines share, such as hdfs://"
            )
        self._spec = spec
        folder = spec.executors / worker_folder_name(spec)
        patience = Patience(spec.timeout_millis)
        self.engine = Engine(folder, patience, spec.flush_millis, on_tick=self._tick)
        self.reduces: dict[tuple[str, str], str] = {}  # by summary and tag
        self._open: set[Callable[[], None]] = set()  # each open block's tick
        self._used = time.monotonic()
        self._warned = self._reused = False
        self.engine.start(with_file=True)

    @classmethod
    def enter(cls, spec: RunSpec, tick: Callable[[], None]) -> "Worker":
        with _lock:
            others = [each for each in _workers.values() if each._spec.id != spec.id]
            for other in others[:-_MAX_IDLE_WRITERS]:
                other._retire(after=0)
            if spec.id in _workers:
                _workers[spec.id]._retire(after=IDLE_SECONDS)
            worker = _workers.pop(spec.id) if spec.id in _workers else cls(spec)
            _workers[spec.id] = worker  # last, as the one most recently used
            worker._open.add(tick)
            return worker

    def leave(self, tick: Callable[[], None]) -> None:
        """Wait until the block is in storage; in an outage, only the first block waits."""
        # A process that Spark does not reuse may be ended before it has closed a held file.
        hold, self._reused = self._reused, bool(os.environ.get("SPARK_REUSE_WORKER"))
        try:
            seconds = None if self._spec.raises else self.engine.patience.seconds()
            self.engine.flush(seconds, hold=hold)
            self._warned = False
        except WriteError as error:
            if self._spec.raises or not self._warned:
                self._warned = True
                self._spec.fail(error)
        finally:
            with _lock:
                self._open.discard(tick)
                self._used = time.monotonic()

    def _tick(self) -> None:
        for tick in list(self._open):
            tick()
        self._retire(after=IDLE_SECONDS)

    def _retire(self, after: float) -> None:
        with _lock:
            idle = not self._open and time.monotonic() - self._used >= after
            # In an outage this writer carries on, or the next one would wait again.
            if idle and not (after and self.engine.stats.queued):
                if _workers.get(self._spec.id) is self:
                    del _workers[self._spec.id]
                self.engine.hurry(close=True)


def release_worker(run_id: str) -> Engine | None:
    """Forget this process's writer for a run that is closing, and hand it over to be closed."""
    with _lock:
        worker = _workers.pop(run_id, None)
    return worker.engine if worker else None


def _forget_workers() -> None:
    global _lock
    _lock = threading.RLock()
    _workers.clear()


os.register_at_fork(after_in_child=_forget_workers)
