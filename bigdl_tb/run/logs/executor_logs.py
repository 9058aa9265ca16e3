"""Following the workers' files, and yielding the records that are new."""

import contextlib
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from bigdl_tb.format.records import Record, decode_record, record_payloads
from bigdl_tb.reader.cursor import HeldOpenError, OnDamage, warn_of_damage
from bigdl_tb.reader.folds import FoldCatalog, fault_text
from bigdl_tb.reader.follow_records import FolderFollower, FollowedFile
from bigdl_tb.reader.tree import Listing, Tree
from bigdl_tb.run.layout import worker_started
from bigdl_tb.run.logs.tails import Tails
from bigdl_tb.storage.deadline import map_in_threads
from bigdl_tb.storage.location import Location
from bigdl_tb.storage.store import Entry

_LISTINGS = 3  # the most times that a folder is listed, if its files vanish as they are read
_DECODED_AT_ONCE = 64  # records
_AHEAD = 8  # workers whose files are fetched side by side

_Unread = tuple[Listing, list[FollowedFile]]
_Records = Iterator[tuple[str, Record]]


class ExecutorLogs:
    """Yields each record once, in its worker's order, with the name of that worker's folder.

    Folders made before the time `since` belong to earlier runs, and are never opened. An unreadable
    file is skipped after `retry_seconds`. `pace` is called before each listing and each read.
    """

    def __init__(
        self,
        top: Location,
        warn: Callable[[str], None],
        *,
        since: float = 0.0,
        retry_seconds: float = 0.0,
        pace: Callable[[], None] = lambda: None,
        on_damage: OnDamage = warn_of_damage,
        only: Callable[[str], bool] = lambda _: True,  # chooses among the workers, by name
    ) -> None:
        self._top = top
        self._only = only
        self._warn = warn
        self._since = int(since)
        self._patience_seconds = retry_seconds
        self._pace = pace
        self._on_damage = on_damage
        self._tree = Tree(top, self._workers, pace, FoldCatalog(top, self._lose, since=self._since))
        # A worker's name begins with ten digits of seconds, and a fold's with a letter.
        self._tails = Tails(top, str(self._since) if self._since >= 10**9 else "", pace)
        self._has_polled = False
        self._overtaken = False  # `compact` has folded workers' folders during this poll
        self._followers: dict[str, FolderFollower] = {}
        self._untidy: set[str] = set()  # workers whose folders hold temporary files
        self._unreadable: dict[Location, float] = {}  # each with the time of its first failure
        self._given_up: set[Location] = set()
        self._warned_of_record = False

    @property
    def missed_some(self) -> bool:
        return bool(self._given_up) or self._warned_of_record

    def poll(self, *, everything: bool = False) -> _Records:
        """Yield every new record that was stored before the call. After an OSError, poll again.

        `everything` also finds a segment that has reached an object store after later ones. Without
        it, records that are folded during any poll but the first may come only with the next.
        """
        while True:
            self._overtaken = False
            yield from self._poll(everything)
            if (everything or not self._has_polled) and self._may_have_missed_folds():
                self._look_for_folds()
            if not self._overtaken:
                break
        self._has_polled = True

    def _may_have_missed_folds(self) -> bool:
        """Return whether a file can have been folded between two listings, and be in neither.

        A single listing of remote storage goes by name, so it has the fold of each file that it
        misses. A local disk's listing has no order.
        """
        is_one_listing = self._top.store.lists_flat or not self._tree.folders()[1:]
        return not (self._top.root and is_one_listing)

    def _look_for_folds(self) -> None:
        self._overtaken |= self._tree.look_for_folds()

    def _poll(self, everything: bool) -> _Records:
        behind: list[Listing] = []
        for listing, files in self._fetched_ahead(self._changed_folders(everything)):
            with contextlib.suppress(OSError):  # the second try reports it
                for file in files:
                    yield from self._read_file(listing, file, math.inf)
                    if file.is_behind:
                        break
            if not self._finished(listing):
                behind.append(listing)
        failure, since = None, time.monotonic()  # all files that are held open share one wait
        for listing in behind:
            try:
                yield from self._read_the_rest(listing, since)
            except OSError as error:
                failure = error
        if failure:
            raise failure

    def tidy(self) -> None:
        """Clear away the temporary files that killed workers have left, where storage allows.

        Folders are tidied side by side, because a copy that HDFS cannot recover takes 8 s to fail.
        """

        def tidy_folder(name: str) -> None:
            with contextlib.suppress(OSError):
                (self._top / name).tidied()

        with contextlib.suppress(TimeoutError):
            map_in_threads(tidy_folder, sorted(self._untidy))

    def _workers(self, name: str, entries: Sequence[Entry]) -> list[str]:
        starts = () if name else ((e.name, worker_started(e.name)) for e in entries if e.is_dir)
        starts = (worker for worker in starts if self._only(worker[0]))
        # Sorted, so that the order of reading is the same on any store, and after a folding.
        return sorted(name for name, start in starts if start is not None and start >= self._since)

    def _changed_folders(self, everything: bool) -> Iterator[Listing]:
        walk = partial(self._tails.walk, whole=everything) if self._top.store.lists_pages else None
        with contextlib.suppress(FileNotFoundError):  # no worker has begun
            listings = self._tree.changed_folders(flat=True, walk=walk)
            yield from (listing for listing in listings if listing.folder.name)

    def _fetched_ahead(self, listings: Iterator[Listing]) -> Iterator[_Unread]:
        """Start the next few workers' reads early, since a remote read is mostly waiting."""
        begun: deque[_Unread] = deque()
        try:
            for listing in listings:
                files = self._unread(listing)
                if files and self._top.root:
                    files[0].cursor.fetch_ahead(files[0].size)
                begun.append((listing, files))
                if len(begun) > _AHEAD:
                    yield begun.popleft()
        except OSError:
            yield from begun
            raise
        yield from begun

    def _unread(self, listing: Listing) -> list[FollowedFile]:
        name = listing.folder.name
        if name not in self._followers:
            self._followers[name] = FolderFollower(self._top / name, self._on_damage, skip=True)
        is_untidy = any(entry.name.startswith(".") for entry in listing.entries)
        (self._untidy.add if is_untidy else self._untidy.discard)(name)
        return self._followers[name].unread(listing.entries)

    def _finished(self, listing: Listing) -> bool:
        """Mark a listing as read, if all its files are, and return whether they are."""
        if self._followers[listing.folder.name].is_behind:
            return False
        listing.done()
        if self._top.store.lists_pages:
            self._tails.passed(listing.folder.name, listing.entries)
        return True

    def _read_the_rest(self, listing: Listing, since: float, listings: int = _LISTINGS) -> _Records:
        for file in self._unread(listing):
            try:
                yield from self._read_file(listing, file, since)
            except OSError as error:
                if isinstance(error, FileNotFoundError) and listings > 1:  # merged, or folded
                    self._look_for_folds()
                    listing = self._tree.look(listing.folder)
                    yield from self._read_the_rest(listing, since, listings - 1)
                    return
                self._give_up_or_raise(file.cursor.file, error)
        self._finished(listing)

    def _read_file(self, listing: Listing, file: FollowedFile, since: float) -> _Records:
        name = listing.folder.name
        self._pace()
        for data, scanned in self._followers[name].read_file(file, since):
            payloads = record_payloads(data, scanned)
            # Decoding many and then using them takes a sixth less time than taking turns.
            while some := list(itertools.islice(payloads, _DECODED_AT_ONCE)):
                yield from [(name, record) for record in self._decoded(some, file)]
        if since < math.inf or not file.is_behind:
            self._unreadable.pop(file.cursor.file, None)
            self._given_up.discard(file.cursor.file)

    def _decoded(self, payloads: list[bytes], file: FollowedFile) -> Iterator[Record]:
        for payload in payloads:
            try:
                yield decode_record(payload)
            except ValueError as error:
                if not self._warned_of_record:
                    self._warned_of_record = True
                    self._warn(f"skipped a record in {file.cursor.file}: {error}")

    def _lose(self, fold: Location, fault: str) -> None:
        self._given_up.add(fold)
        self._warn(fault_text(fold, fault))

    def _give_up_or_raise(self, file: Location, error: OSError) -> None:
        """Raise until a file's deadline has passed, so that its worker's later files wait."""
        since = self._unreadable.setdefault(file, time.monotonic())
        text = str(error) if isinstance(error, HeldOpenError) else f"cannot read {file}: {error}"
        if time.monotonic() - since < self._patience_seconds:
            raise OSError(text) from error
        if file not in self._given_up:
            self._given_up.add(file)
            self._warn(f"{text}; going on without it")
