"""The files in which a summary keeps each step's distributions, for later steps to compare with."""

import re
import zlib

from bigdl_tb.metrics.packing import pack, unpack
from bigdl_tb.run.layout import DISTRIBUTIONS, MANIFESTS
from bigdl_tb.storage.location import Location

Profiles = dict[str, dict[str, bytes]]  # by the spec's name, and by segment

VERSION = 1
_HEADER = re.compile(rb"bigdl_tb distributions (\d{1,9})\n")
_NAME = re.compile(r"(0|-?[1-9]\d*)\.dist")


class ProfileFiles:
    """Each method raises OSError."""

    def __init__(self, run_folder: Location, summary: str) -> None:
        self._folder = run_folder / MANIFESTS / DISTRIBUTIONS / summary

    def steps(self) -> set[int]:
        names = (_NAME.fullmatch(each.name) for each in self._folder.tidied() if not each.is_dir)
        return {int(name[1]) for name in names if name}

    def load(self, step: int) -> Profiles:
        """Raises ValueError for a file that this release cannot use."""
        try:
            data = (file := self._file(step)).read()
        except FileNotFoundError:
            return {}
        if (header := _HEADER.match(data)) and int(header[1]) > VERSION:
            raise ValueError(f"{file} has format version {int(header[1])}; upgrade bigdl_tb")
        found: Profiles = {}
        try:
            for name, segment, state in unpack(zlib.decompress(data.partition(b"\n")[2])):
                found.setdefault(name, {})[segment] = state
        except (zlib.error, ValueError, TypeError):
            raise ValueError(f"{file} is damaged") from None
        return found

    def store(self, step: int, profiles: Profiles) -> None:
        rows = [[name, *each] for name, states in profiles.items() for each in states.items()]
        header, file = b"bigdl_tb distributions %d\n" % VERSION, self._file(step)
        file.store.put(file.path, [header, zlib.compress(pack(rows), 1)])

    def _file(self, step: int) -> Location:
        return self._folder / f"{step}.dist"
