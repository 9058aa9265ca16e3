"""Batches of records into event files on HDFS, where a failed append puts its file at risk."""

from bigdl_tb.format.events import file_header
from bigdl_tb.format.names import next_name
from bigdl_tb.storage.location import Location
from bigdl_tb.storage.store import LOG_BLOCK_BYTES, AppendRefusedError
from bigdl_tb.writer.pacing import Pacing


class HdfsSink:
    """Like `Sink`, but it remembers its file, and mends a failure by replacing the file.

    hdfs-native appends without a new generation stamp. So a replica that missed an append passes
    for sound: the next append fails on it, and recovering the file then cuts it back to that
    replica. A replacement has fresh replicas, and the same bytes at the same offsets for readers.
    Files end at one block, which bounds the memory.
    """

    def __init__(self, folder: Location, suffix: str = "") -> None:
        self._folder = folder
        self._suffix = suffix
        self._pacing = Pacing()
        self.segmented = False
        self.file: Location | None = None
        self._content: list[bytes] = []  # the whole file, with the present batch
        self._size = 0
        self._records = b""
        self._failures = 0
        self._needs_new_file = True

    def write(self, records: bytes) -> None:
        """After an OSError, call `retry` until it returns."""
        self._records, self._failures = records, 0
        self._size += len(records)
        if self._content and len(self._content[-1]) + len(records) < 16384:
            self._content[-1] += records  # few chunks, to be quick when it matters
        else:
            self._content.append(records)
        self._needs_new_file |= self.segmented or self._size > LOG_BLOCK_BYTES
        self.retry()

    def retry(self) -> None:
        try:
            if self._needs_new_file:
                self._create()
            elif not self._failures:
                self._append()
            elif self._failures % 2:
                self._replace()
            else:
                self._recover()
        except OSError:
            self._failures += 1
            raise

    def _create(self) -> None:
        if self.file and self.segmented:
            earlier = [self.file.name]  # listing for each segment would cost ever more
        else:
            earlier = [entry.name for entry in self._folder.entries()]
        self.file, self._needs_new_file = self._folder / next_name(earlier, self._suffix), False
        data = file_header() + self._records
        self._content, self._size, self._failures = [data], len(data), 0
        self.file.store.create(self.file.path, data)
        self._pacing.created()

    def _append(self) -> None:
        assert self.file
        self._pacing.before_append(len(self._records))
        try:
            self.file.store.append(self.file.path, self._records)
        except FileNotFoundError:  # compacted or deleted: the earlier events are not ours to revive
            self._needs_new_file = True
        except AppendRefusedError:
            self.segmented = True
            if self.file.store.seal(self.file.path) != self._size - len(self._records):
                raise
            self._needs_new_file = True
        if self._needs_new_file:
            self._create()
        self._pacing.appended()

    def _replace(self) -> None:
        assert self.file
        self.file.store.put(self.file.path, tuple(self._content))
        self._pacing.created()

    def _recover(self) -> None:
        """For when no new file can be made: under a quota, or with a dead DataNode in few."""
        assert self.file
        try:
            length = self.file.store.seal(self.file.path)
        except FileNotFoundError:
            length = 0
        if not length or not self._size - len(self._records) <= length <= self._size:
            self._replace()
        elif missing := self._size - length:
            self.file.store.append(self.file.path, self._records[-missing:])
