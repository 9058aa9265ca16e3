"""Keeping every run below a log folder loaded, with a bounded number of calls to storage."""

import heapq
import posixpath
import queue
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bigdl_tb.board.run_data import RunData
from bigdl_tb.format.names import is_event_file
from bigdl_tb.storage.location import Location
from bigdl_tb.storage.store import MAX_CALLS_PER_SECOND, Entry

POLL_SECONDS = 1.0
_THREADS = 4  # so that a large or held-open file does not hold up the others
_LOCAL_CALLS_PER_SECOND = 2000
_ACTIVE_SECONDS = 300.0


@dataclass(slots=True)
class _Folder:
    listed: float = 0.0
    changed: float = -_ACTIVE_SECONDS
    busy: bool = False
    children: frozenset[str] = frozenset()
    run: RunData | None = None


class Watcher:
    """Each poll lists as many folders as the budget allows: active ones, and others in turn.

    Of each job's executors, only the newest `executors` are followed; None means all.
    `on_listing` is given each folder's name and entries.
    """

    def __init__(
        self,
        top: Location,
        samples_per_plugin: Mapping[str, int],
        executors: int | None,
        on_listing: Callable[[str, Sequence[Entry]], None] | None = None,
    ) -> None:
        self.top = top
        self._samples = samples_per_plugin
        self._executors = executors
        self._on_listing = on_listing
        self._folders = {"": _Folder()}
        self._lock = threading.Lock()
        self._due: queue.SimpleQueue[tuple[str, _Folder] | None] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._failing: set[str] = set()
        self._budget = MAX_CALLS_PER_SECOND if top.root else _LOCAL_CALLS_PER_SECOND
        self._left = self._budget
        for target in (self._schedule, *[self._work] * _THREADS):
            threading.Thread(target=target, name="bigdl_tb.serve", daemon=True).start()

    def runs(self) -> dict[str, RunData]:
        with self._lock:
            return {name or ".": each.run for name, each in self._folders.items() if each.run}

    def stop(self) -> None:
        self._stopped.set()
        for _ in range(_THREADS):
            self._due.put(None)

    def _schedule(self) -> None:
        while True:
            with self._lock:
                self._left, since = self._budget, time.monotonic() - _ACTIVE_SECONDS
                idle = sorted(self._folders.items(), key=lambda item: item[1].listed)
                active = [item for item in idle if item[1].changed > since]
                for name, folder in active[: self._budget * 3 // 4] + idle:
                    self._enqueue(name, folder)
            if self._stopped.wait(POLL_SECONDS):
                return

    def _enqueue(self, name: str, folder: _Folder) -> None:
        if self._left and not folder.busy:
            self._left, folder.busy = self._left - 1, True
            self._due.put((name, folder))

    def _work(self) -> None:
        while (item := self._due.get()) and not self._stopped.is_set():
            name, folder = item
            try:
                self._visit(name, folder)
                self._failing.discard(name)
            except Exception as error:  # whatever it was, the next poll tries again
                if name not in self._failing and "" not in self._failing:
                    text = f"cannot read {self.top / name} for now: {error}"
                    warnings.warn(text, RuntimeWarning, stacklevel=1)
                self._failing.add(name)
            finally:
                folder.listed, folder.busy = time.monotonic(), False

    def _visit(self, name: str, folder: _Folder) -> None:
        place = self.top / name
        try:
            entries = place.store.list(place.path)
        except FileNotFoundError:
            if not name:
                raise FileNotFoundError("it does not exist") from None
            entries = []
        changed = self._set_children(name, folder, entries)
        if folder.run and folder.run.follower.has_lost_files(entries):
            folder.run = None
        if any(is_event_file(entry.name) and not entry.is_dir for entry in entries):
            folder.run = folder.run or RunData(place, self._samples)
            changed |= folder.run.load(entries)
        if changed and folder.listed:  # the first listing shows the past, not activity
            folder.changed = time.monotonic()
        if self._on_listing:
            self._on_listing(name, entries)

    def _set_children(self, name: str, folder: _Folder, entries: Sequence[Entry]) -> bool:
        names = [entry.name for entry in entries if entry.is_dir]
        if posixpath.basename(name) == "executors" and self._executors is not None:
            names = heapq.nlargest(self._executors, names)  # they begin with the time
        children = frozenset(posixpath.join(name, child) for child in names)
        if children == folder.children:
            return False
        with self._lock:
            gone = list(folder.children - children)
            while gone:
                gone += self._folders.pop(gone.pop(), _Folder()).children
            if self._folders.get(name) is folder:
                for child in sorted(children - folder.children, reverse=True):  # train first
                    new = self._folders[child] = _Folder()
                    new.changed = time.monotonic() if folder.listed else folder.changed
                    self._enqueue(child, new)
                folder.children = children
        return True
