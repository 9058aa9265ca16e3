"""One queue and one thread for any number of folders."""

import math
import struct
import warnings
from collections import defaultdict

from bigdl_tb.storage.location import Location
from bigdl_tb.writer.sink import AnySink, Discard, sink_for

_SIZES = struct.Struct("<II")


def addressed(below: str, records: bytes) -> bytes:
    name = below.encode()
    return _SIZES.pack(len(name), len(records)) + name + records


class FanOut:
    """A sink for `addressed` records, which go to folders below its own."""

    file: Location | None = None
    due = math.inf

    def __init__(self, folder: Location, suffix: str) -> None:
        self._folder, self._suffix = folder, suffix
        self.segmented = not folder.store.grows
        self._sinks: dict[str, AnySink] = {}
        self._unsent: dict[str, list[bytes]] = defaultdict(list)
        self._failed: str | None = None

    def write(self, records: bytes, *, hold: bool = False) -> None:
        at = 0
        while at < len(records):
            name_size, size = _SIZES.unpack_from(records, at)
            start = at + _SIZES.size + name_size
            at = start + size
            self._unsent[records[start - name_size : start].decode()].append(records[start:at])
        self.retry()

    def retry(self) -> None:
        if self._failed:
            try:
                (self._folder / self._failed).require_folder()
            except ValueError as error:  # no retry mends that, and the other folders are waiting
                self._sinks[self._failed] = Discard()
                warnings.warn(str(error), RuntimeWarning, stacklevel=1)
            self._sinks[self._failed].retry()
        for name in list(self._unsent):
            if name not in self._sinks:
                self._sinks[name] = sink_for(self._folder / name, self._suffix)
            sink, self._failed = self._sinks[name], name
            sink.write(b"".join(self._unsent.pop(name)))
            self.segmented |= sink.segmented
        self._failed = None

    def new_file(self, below: str) -> None:
        self._sinks.pop(below, None)
