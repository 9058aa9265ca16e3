"""Local copies of profiler traces, since torch-tb-profiler reads its log folder by itself."""

import re
import tempfile
from collections.abc import Sequence

from bigdl_tb.storage.location import Location
from bigdl_tb.storage.store import Entry

_TRACE = re.compile(r"[^.].*\.pt\.trace\.json(\.gz)?")


class TraceCopies:
    def __init__(self, top: Location) -> None:
        self._top = top
        self._temporary = tempfile.TemporaryDirectory(prefix="bigdl_tb-traces-")
        # The profiler names a run at the top by its folder.
        self.folder = Location("", self._temporary.name) / (top.name or "logs")
        self._sizes: dict[tuple[str, str], int] = {}

    def update(self, name: str, entries: Sequence[Entry]) -> None:
        if ".." in name.split("/"):  # an object's key may hold anything
            return
        for entry in entries:
            is_trace = _TRACE.fullmatch(entry.name) and not entry.is_dir
            if is_trace and self._sizes.get((name, entry.name)) != entry.size:
                content = (self._top / name / entry.name).read()
                self.folder.store.put((self.folder / name / entry.name).path, [content])
                self._sizes[name, entry.name] = len(content)

    def remove(self) -> None:
        self._temporary.cleanup()
