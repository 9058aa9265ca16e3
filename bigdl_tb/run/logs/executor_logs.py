"""Following the workers' files."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from bigdl_tb.format.framing import Scan
from bigdl_tb.format.records import Record, decode_record, record_payloads
from bigdl_tb.reader.cursor import Cursor, HeldOpenError, OnDamage, warn_of_damage
from bigdl_tb.reader.files import event_files
from bigdl_tb.run.worker import IDLE_SECONDS
from bigdl_tb.storage.location import Location

# By then a live worker has either written or ended its file, and a new file changes the folder.
QUIET_SECONDS = 3 * IDLE_SECONDS
# Quiet folders that are still listed in each poll, for the worker that was cut off for long.
_SWEPT_PER_POLL = 2


@dataclass(slots=True)
class _Folder:
    modified: float
    active: float
    untidy: bool = False
    cursors: dict[str, Cursor] = field(default_factory=dict)


class ExecutorLogs:
    """Yields each record once, with the name of its worker's folder.

    Folders from before `since` belong to earlier runs, and are never opened. `pace` is called
    before each request to storage.
    """

    def __init__(
        self,
        top: Location,
        warn: Callable[[str], None],
        *,
        since: float = 0.0,
        patience_seconds: float = 0.0,
        quiet_seconds: float = QUIET_SECONDS,
        pace: Callable[[], None] = lambda: None,
        on_damage: OnDamage = warn_of_damage,
    ) -> None:
        self._top = top
        self._warn = warn
        self._since = int(since)
        self._patience_seconds = patience_seconds
        self._quiet_seconds = quiet_seconds
        self._pace = pace
        self._on_damage = on_damage
        self._folders: dict[str, _Folder] = {}
        self._sweep: deque[str] = deque()
        self._unreadable: dict[Location, float] = {}  # since when
        self._given_up: set[Location] = set()
        self._warned_of_record = False

    @property
    def missed_some(self) -> bool:
        return bool(self._given_up) or self._warned_of_record

    def poll(self, *, everything: bool = False) -> Iterator[tuple[str, Record]]:
        """List each live file, and read it to that length. Raises OSError at the end if not."""
        failure = None
        behind: list[tuple[str, Cursor, int]] = []
        for name in self._live_folders(everything):
            for cursor, size in self._list_folder(name):
                behind.append((name, cursor, size))
                with contextlib.suppress(OSError):  # the second try reports it
                    yield from self._read_file(name, cursor, size, math.inf)
        since = time.monotonic()  # files that are held open are all waited for at once
        for name, cursor, size in behind:
            try:
                yield from self._read_file(name, cursor, size, since)
            except OSError as error:
                failure = self._could_not_read(cursor.file, error) or failure
            else:
                self._unreadable.pop(cursor.file, None)
                self._given_up.discard(cursor.file)
        if failure:
            raise failure

    def tidy(self) -> None:
        """Clear away what killed workers have left."""
        for name, folder in self._folders.items():
            if folder.untidy:
                (self._top / name).tidied()

    def _live_folders(self, everything: bool) -> list[str]:
        self._pace()
        now = time.monotonic()
        live: list[str] = []
        quiet: list[str] = []
        for entry in self._top.entries():
            seconds = entry.name.partition(".")[0]
            if not (entry.is_dir and seconds.isdecimal() and int(seconds) >= self._since):
                continue
            folder = self._folders.get(entry.name)
            if folder is None:
                folder = self._folders[entry.name] = _Folder(entry.modified, now)
            if folder.modified != entry.modified or not entry.modified:
                folder.modified, folder.active = entry.modified, now
            is_live = everything or now - folder.active < self._quiet_seconds
            (live if is_live else quiet).append(entry.name)
        self._sweep = self._sweep or deque(quiet)
        swept = [self._sweep.popleft() for _ in range(min(_SWEPT_PER_POLL, len(self._sweep)))]
        return list(dict.fromkeys(live + swept))

    def _list_folder(self, name: str) -> Iterator[tuple[Cursor, int]]:
        folder, place = self._folders[name], self._top / name
        self._pace()
        entries = place.entries()
        folder.untidy = any(entry.name.startswith(".") for entry in entries)
        for entry in event_files(entries):
            cursor = folder.cursors.get(entry.name)
            if cursor is None:
                cursor = folder.cursors[entry.name] = Cursor(place / entry.name, self._on_damage)
            if cursor.offset < entry.size:
                folder.active = time.monotonic()
                yield cursor, entry.size

    def _read_file(
        self, name: str, cursor: Cursor, size: int, since: float
    ) -> Iterator[tuple[str, Record]]:
        if cursor.offset < size:
            self._pace()
            for data, found in cursor.read(size, since=since):
                yield from ((name, record) for record in self._records(cursor, data, found))

    def _records(self, cursor: Cursor, data: bytes, found: Scan) -> Iterator[Record]:
        for payload in record_payloads(data, found):
            try:
                yield decode_record(payload)
            except ValueError as error:
                if not self._warned_of_record:
                    self._warned_of_record = True
                    self._warn(f"skipped a record in {cursor.file}: {error}")

    def _could_not_read(self, file: Location, error: OSError) -> OSError | None:
        """An error for the poll, until the file's deadline has passed."""
        since = self._unreadable.setdefault(file, time.monotonic())
        text = str(error) if isinstance(error, HeldOpenError) else f"cannot read {file}: {error}"
        if time.monotonic() - since < self._patience_seconds:
            return OSError(text)
        if file not in self._given_up:
            self._given_up.add(file)
            self._warn(f"{text}; going on without it")
        return None
