"""The pauses that a file on HDFS needs between appends."""

import time

_NEW_FILE_SECONDS = 0.2
_BUSY_SECONDS = 1.0
_REST_SECONDS = 0.05
_LARGE_BYTES = 1 << 20


class Pacing:
    """Readers see the last block only while the file is closed, so a busy writer must rest.

    Large appends need no rest: they soon fill the block, which makes it readable.
    """

    def __init__(self) -> None:
        self._busy_since = self._ended = self._not_before = 0.0

    def created(self) -> None:
        # An append reaches only the replicas that the NameNode has heard of by then.
        self._not_before = time.monotonic() + _NEW_FILE_SECONDS

    @property
    def file_is_new(self) -> bool:
        return time.monotonic() < self._not_before

    def before_append(self, size: int) -> None:
        now = time.monotonic()
        rested = self._ended + _REST_SECONDS
        if size < _LARGE_BYTES and now - self._busy_since > _BUSY_SECONDS:
            self._not_before = max(self._not_before, rested)
        if now < self._not_before:
            time.sleep(self._not_before - now)
        if (start := max(now, self._not_before)) >= rested:
            self._busy_since = start

    def appended(self) -> None:
        self._ended = time.monotonic()
