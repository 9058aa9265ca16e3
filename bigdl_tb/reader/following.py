"""A folder's records as they arrive: each once, also when its files are compacted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bigdl_tb.format.events import header_indexes
from bigdl_tb.format.framing import Scan
from bigdl_tb.format.names import is_compacted
from bigdl_tb.reader.cursor import Cursor, OnDamage, warn_of_damage
from bigdl_tb.reader.files import event_files
from bigdl_tb.storage.location import Location
from bigdl_tb.storage.store import Entry


@dataclass(slots=True)
class _File:
    cursor: Cursor
    # A compacted file holds the files that it replaced, each known by its first record.
    section: bytes = b""
    sections: int = 0
    records: int = 0  # read in this section


class FolderFollower:
    def __init__(self, folder: Location, on_damage: OnDamage = warn_of_damage) -> None:
        self.folder = folder
        self._on_damage = on_damage
        self._files: dict[str, _File] = {}
        self._given: dict[bytes, int] = {}  # records, by section

    def has_lost_files(self, entries: Iterable[Entry]) -> bool:
        """Whether files that were read have been deleted, other than by compaction."""
        names = {entry.name for entry in entries}
        merged = max(filter(is_compacted, names), default="")
        return any(name > merged and name not in names for name in self._files)

    def read(self, entries: Iterable[Entry]) -> Iterator[tuple[bytes, Scan]]:
        """What is new, given the folder's listing. After an OSError, call it again later."""
        listed = event_files(entries)
        if listed and is_compacted(listed[0].name):
            self._files = {e.name: self._files[e.name] for e in listed if e.name in self._files}
        failure = None
        for entry in listed:
            file = self._files.get(entry.name)
            if file is None:
                cursor = Cursor(self.folder / entry.name, self._on_damage)
                file = self._files[entry.name] = _File(cursor)
            try:
                for data, found in file.cursor.read(entry.size):
                    yield data, self._unseen(file, data, found)
            except FileNotFoundError:
                return  # compacted since it was listed
            except OSError as error:
                failure = error  # one file that is held open must not hide the others
        if failure:
            raise failure

    def _unseen(self, file: _File, data: bytes, found: Scan) -> Scan:
        compacted = is_compacted(file.cursor.file.name)
        keep = np.ones(len(found.starts), bool)
        headers = header_indexes(data, found)
        for number, (first, end) in enumerate(pairwise([0, *headers, len(keep)])):
            if number:
                start = found.starts[first]
                file.section = data[start : start + 9]  # its wall time
                file.sections, file.records = file.sections + 1, 0
            given = self._given.get(file.section, 0)
            if compacted:  # its own first section only supersedes the replaced files
                seen = end - first if file.sections < 2 else max(given - file.records, 0)
                keep[first:end][:seen] = False
            file.records += end - first
            self._given[file.section] = max(given, file.records)
        if not compacted:
            return found
        return Scan(found.starts[keep], found.lengths[keep], found.damage, found.end)
