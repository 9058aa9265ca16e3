"""Batches of records into event files on HDFS, where a failed append puts its file at risk."""

import time

from bigdl_tb.format.events import file_header
from bigdl_tb.format.names import next_name
from bigdl_tb.storage.location import Location
from bigdl_tb.storage.store import LOG_BLOCK_BYTES, AppendRefusedError
from bigdl_tb.writer.pacing import Pacing

# In a longer gap, beyond the writer's own interval, a NameNode may have restarted or dropped a
# DataNode, and an append would then leave a replica behind. So the next write gets fresh replicas:
# a new copy of a small file, or else a new file.
GAP_SECONDS = 10.0
_SMALL_BYTES, _LARGE_BYTES = 256 << 10, 4 << 20
# For as long as a dead DataNode stays listed, new files may hang where recovered ones work.
_DEAD_NODE_SECONDS = 630.0


class HdfsSink:
    """Like `Sink`, but it remembers its file, and mends a failure by replacing the file.

    hdfs-native appends without a new generation stamp. So a replica that missed an append passes
    for sound: the next append fails on it, and recovering the file then cuts it back to that
    replica. A replacement has fresh replicas, and the same bytes at the same offsets for readers.
    Files end at one block, which bounds the memory.
    """

    def __init__(self, folder: Location, suffix: str = "", flush_seconds: float = 0.0) -> None:
        self._folder = folder
        self._suffix = suffix
        self._gap_seconds = GAP_SECONDS + flush_seconds
        self._pacing = Pacing()
        self.segmented = False
        self.file: Location | None = None
        self._content: list[bytes] = []  # the whole file, with the present batch
        self._size = 0
        self._records = b""
        self._next_try = self._create
        self._trusted_until = self._hangs_until = 0.0

    def write(self, records: bytes) -> None:
        """After an OSError, call `retry` until it returns."""
        # An append to a new file must wait, and a file this large is not worth waiting for.
        full = self._pacing.file_is_new and self._size >= _LARGE_BYTES
        self._records = records
        self._size += len(records)
        if self._content and len(self._content[-1]) + len(records) < 16384:
            self._content[-1] += records  # few chunks, to be quick when it matters
        else:
            self._content.append(records)
        doubtful = time.monotonic() > max(self._trusted_until, self._hangs_until)
        most = _SMALL_BYTES if doubtful else LOG_BLOCK_BYTES
        if self.file is None or self.segmented or full or self._size > most:
            self._next_try = self._create
        else:
            self._next_try = self._renew if doubtful else self._append
        self.retry()

    def retry(self) -> None:
        attempt = self._next_try  # each kind of try names the one that follows its failure
        attempt()
        trusted = attempt != self._recover
        self._trusted_until = time.monotonic() + self._gap_seconds if trusted else 0.0

    def _create(self) -> None:
        self._next_try = self._create
        if self.file and self.segmented:
            earlier = [self.file.name]  # listing for each segment would cost ever more
        else:
            earlier = [entry.name for entry in self._folder.entries()]
        self.file = self._folder / next_name(earlier, self._suffix)
        data = file_header() + self._records
        self._content, self._size, self._next_try = [data], len(data), self._replace
        self.file.store.create(self.file.path, data)
        self._pacing.created()

    def _append(self) -> None:
        assert self.file
        self._next_try = self._replace
        self._pacing.before_append(len(self._records))
        try:
            self.file.store.append(self.file.path, self._records)
        except FileNotFoundError:  # compacted or deleted: the earlier events are not ours to revive
            self._create()
        except AppendRefusedError:
            self.segmented = True
            if self.file.store.seal(self.file.path) != self._size - len(self._records):
                raise
            self._create()
        self._pacing.appended()

    def _renew(self) -> None:
        assert self.file
        try:
            self.file.store.stat(self.file.path)
        except FileNotFoundError:
            self._create()
        else:
            self._replace()

    def _replace(self) -> None:
        assert self.file
        self._next_try = self._recover
        try:
            self.file.store.put(self.file.path, tuple(self._content))
        except TimeoutError:
            self._hangs_until = time.monotonic() + _DEAD_NODE_SECONDS
            raise
        self._hangs_until = 0.0
        self._pacing.created()

    def _recover(self) -> None:
        """For when no new file can be made: under a quota, or with a dead DataNode in few."""
        assert self.file
        self._next_try = self._replace
        try:
            length = self.file.store.seal(self.file.path)
        except FileNotFoundError:
            length = 0
        if not length or not self._size - len(self._records) <= length <= self._size:
            self._replace()
        elif missing := self._size - length:
            self.file.store.append(self.file.path, self._records[-missing:])
