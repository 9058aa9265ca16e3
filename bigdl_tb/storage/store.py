"""What every back end offers."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Chunks = Sequence[bytes | memoryview]

# An open HDFS file reserves a block of quota for each replica; smaller blocks slow fast writers.
LOG_BLOCK_BYTES = 32 << 20
# What one process that follows logs may ask of a store that others share.
MAX_CALLS_PER_SECOND = 200


class Entry(NamedTuple):
    name: str
    size: int
    is_dir: bool
    modified: float  # 0 where the store keeps no such time


class AppendRefusedError(OSError):
    """This place takes whole files only."""


class Store(ABC):
    """Files under absolute paths. Every failure is an `OSError` whose text names the cause."""

    appends = True
    # Whether a file can be unreadable because a writer holds it open.
    has_leases = False
    calls = 0  # about how many requests this process has sent to a server that others share

    @abstractmethod
    def stat(self, path: str) -> Entry:
        """Raises FileNotFoundError."""

    @abstractmethod
    def list(self, folder: str) -> list[Entry]:
        """Raises FileNotFoundError."""

    @abstractmethod
    def read(self, path: str, start: int, end: int) -> bytes:
        """The bytes of the range that can be read now, which may be fewer."""

    @abstractmethod
    def create(self, path: str, data: bytes) -> None:
        """Make a new file, and its folders. A failure may leave the start of `data`."""

    def append(self, path: str, data: bytes) -> None:
        """Add to a file and close it. A failure may leave the start of `data`."""
        raise AppendRefusedError("this store cannot append")

    def seal(self, path: str) -> int:
        """Cut off any write that is still under way, and return the length that it left."""
        return self.stat(path).size

    @abstractmethod
    def put(self, path: str, chunks: Chunks) -> None:
        """Make or replace a file so that readers see all of it or none."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or an empty folder, if it is there."""

    def walk(self, folder: str) -> Iterator[tuple[str, Sequence[Entry]]]:
        """Each folder at or below `folder`, as its relative path and its files."""
        pending = [""]
        while pending:
            below = pending.pop()
            try:
                entries = self.list(posixpath.join(folder, below) if below else folder)
            except FileNotFoundError:
                if below:
                    continue  # deleted while we walked
                raise
            pending += [posixpath.join(below, entry.name) for entry in entries if entry.is_dir]
            yield below, [entry for entry in entries if not entry.is_dir]
