"""`follow`: tables of new scalars."""

import time
import warnings
from collections.abc import Iterator, Sequence

import pyarrow as pa

from bigdl_tb.format.checks import check_positive
from bigdl_tb.format.columns import Columns
from bigdl_tb.format.decoder import Decoder
from bigdl_tb.format.framing import Scan
from bigdl_tb.reader.cursor import Cursor
from bigdl_tb.reader.files import PolledFiles, entry_at
from bigdl_tb.reader.following import FolderFollower
from bigdl_tb.reader.points import news_of
from bigdl_tb.reader.tables import SCALARS, Tags, scalar_batch, tag_set
from bigdl_tb.storage.location import Location, Options, PathArg, locate
from bigdl_tb.storage.store import MAX_CALLS_PER_SECOND, Entry


def follow(
    path: PathArg,
    tags: Tags = None,
    *,
    poll_millis: int = 1000,
    idle_millis: int | None = None,
    storage_options: Options = None,
) -> Iterator[pa.Table]:
    """Yield the scalars that are there, then new ones as they arrive, as `read_scalars` tables.

    It outlasts outages, and ends only once nothing has come for `idle_millis`. After a resume,
    steps come again: the later point stands.
    """
    pause = check_positive(poll_millis, "poll_millis") / 1000
    idle = (
        float("inf") if idle_millis is None else check_positive(idle_millis, "idle_millis") / 1000
    )
    return _tables(NewScalars(locate(path, storage_options), tag_set(tags)), pause, idle)


class _Folder:
    def __init__(self, folder: Location) -> None:
        self._follower, self._files = FolderFollower(folder), PolledFiles(folder)

    def read(self, entries: Sequence[Entry]) -> Iterator[tuple[bytes, Scan]]:
        return self._follower.read(self._files.among(entries))


class _File:
    """One that was given by its path is read whatever its name."""

    def __init__(self, file: Location) -> None:
        self._cursor = Cursor(file)

    def read(self, entries: Sequence[Entry]) -> Iterator[tuple[bytes, Scan]]:
        return self._cursor.read(entries[0].size)


class NewScalars:
    def __init__(self, top: Location, tags: frozenset[str] | None) -> None:
        self._top, self._tags = top, tags
        self._is_folder = entry_at(top).is_dir
        self._runs: dict[str, tuple[_Folder | _File, Decoder]] = {}
        self._failing = False

    @property
    def least_pause(self) -> float:
        """Spares the NameNode: a poll lists every folder."""
        return len(self._runs) / MAX_CALLS_PER_SECOND if self._top.root else 0.0

    def poll(self) -> pa.Table:
        top, failure = self._top, None
        batches: list[pa.RecordBatch] = []
        try:
            folders = top.store.walk(top.path) if self._is_folder else [("", [entry_at(top)])]
            for below, entries in sorted(folders):
                if below not in self._runs:
                    new = _Folder(top / below) if self._is_folder else _File(top)
                    self._runs[below] = new, Decoder({"scalars"}, self._tags)
                follower, decoder = self._runs[below]
                parts: list[Columns] = []
                try:
                    for data, found in follower.read(entries):
                        news = news_of(decoder.decode(data, found))
                        parts = news.spare(parts)
                        parts.append(news.scalars)
                except OSError as error:
                    failure = error
                if parts:
                    tags = pa.array(decoder.tags, pa.string())
                    batches += [scalar_batch(below or ".", tags, part) for part in parts]
        except OSError as error:
            failure = error
        if failure and not self._failing:
            warnings.warn(f"cannot read {top} now: {failure}", RuntimeWarning, stacklevel=3)
        self._failing = failure is not None
        return pa.Table.from_batches(batches, SCALARS)


def _tables(source: NewScalars, pause: float, idle: float) -> Iterator[pa.Table]:
    last = time.monotonic()
    while True:
        started = time.monotonic()
        if table := source.poll():
            yield table
            last = time.monotonic()
        elif started - last >= idle:
            return
        time.sleep(max(0.0, started + max(pause, source.least_pause) - time.monotonic()))
