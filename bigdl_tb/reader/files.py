"""Finding event files, and reading a folder's in order."""

import posixpath
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from bigdl_tb.format.folders import is_worker_folder
from bigdl_tb.format.framing import Scan
from bigdl_tb.format.names import is_compacted, is_ours, log_of, originals, write_order
from bigdl_tb.reader.cursor import Cursor, HeldOpenError
from bigdl_tb.storage.location import Location
from bigdl_tb.storage.store import Entry


@dataclass(frozen=True)
class RunFiles:
    """A run as TensorBoard means it: one folder's event files, oldest first."""

    name: str
    folder: Location
    files: list[Entry]
    is_one_file: bool = field(default=False, kw_only=True)  # chosen by name, not by its folder

    @classmethod
    def of(cls, folder: Location) -> "RunFiles":
        try:
            return cls(".", folder, confirmed_files(folder, folder.entries()))
        except NotADirectoryError:  # its writer reports that
            return cls(".", folder, [])

    def scans(self, *, whole: bool = False) -> Iterator[tuple[bytes, Scan]]:
        """With `whole`, for a caller that will supersede them, a file in part is an OSError.

        If the files are compacted meanwhile, it starts again with the merged one. That begins by
        superseding every step, so each point stands once.
        """
        pending = [(entry, Cursor(self.folder / entry.name)) for entry in reversed(self.files)]
        while pending:
            entry, cursor = pending.pop()
            try:
                yield from _scans(cursor, entry.size, whole)
            except HeldOpenError as error:
                if whole:
                    raise
                warnings.warn(str(error), RuntimeWarning, stacklevel=2)
            except OSError as error:
                files = self.files_after(entry, error)
                if files is None:
                    raise _unreadable(cursor.file, error) from error
                if renamed := _renamed(entry, files):
                    cursor.file = self.folder / renamed.name
                    pending.append((renamed, cursor))
                else:
                    pending = [(each, Cursor(self.folder / each.name)) for each in reversed(files)]

    def files_after(self, entry: Entry, error: OSError) -> list[Entry] | None:
        """A new listing, if a file could not be read because another has taken its place."""
        # Not only FileNotFoundError: NFS and HDFS have other words for a file deleted in mid-read.
        if self.is_one_file or isinstance(error, TimeoutError):
            return None
        try:
            files = confirmed_files(self.folder, self.folder.entries())
        except OSError:
            return None
        succeeded = _is_replaced(entry.name, merged_name(files)) or _renamed(entry, files)
        return files if succeeded else None


def event_files(entries: Iterable[Entry]) -> list[Entry]:
    """Those that stand, oldest first."""
    found = [entry for entry in entries if not entry.is_dir]
    names = originals(entry.name for entry in found)
    found = [entry for entry in found if entry.name in names]
    if merged := merged_name(found):
        found = [entry for entry in found if not _is_replaced(entry.name, merged)]
    return sorted(found, key=lambda entry: write_order(entry.name))


def confirmed_files(folder: Location, entries: Sequence[Entry]) -> list[Entry]:
    """`event_files` of the folder's listing, or of a later one if a compaction crossed it.

    A disk lists in no order, so it can miss both the merged file and those deleted after it. HDFS
    and object stores list by name, and so come to the merged file last.
    """
    files = event_files(entries)
    while not folder.root:
        again = event_files(folder.entries())
        if merged_name(again) <= merged_name(files):
            break
        files = again
    return files


class PolledFiles:
    """`confirmed_files` for a folder that is followed: it lists again only when names change."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._names: set[str] = set()

    def among(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        names = {entry.name for entry in entries}
        if names == self._names:
            return entries
        files = confirmed_files(self._folder, entries)
        self._names = names
        return files


def entry_at(top: Location) -> Entry:
    try:
        return top.store.stat(top.path)
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(f"{top} does not exist") from None
    except OSError as error:
        raise _unreadable(top, error) from error


def find_runs(
    top: Location, *, executors: bool = True, may_be_empty: bool = False
) -> list[RunFiles]:
    """The runs at or below `top`, by name. A single file is a run too, whatever its name."""
    entry = entry_at(top)
    if not entry.is_dir:
        return [RunFiles(".", top.parent, [entry], is_one_file=True)]
    runs = []
    try:
        for below, entries in top.store.walk(top.path) if executors else _walk_past_workers(top):
            if not executors and is_worker_folder(below):
                may_be_empty = True  # there are logs, only none that were asked for
            elif files := confirmed_files(top / below, entries):
                runs.append(RunFiles(below or ".", top / below, files))
    except OSError as error:
        raise _unreadable(top, error) from error
    if not (runs or may_be_empty):
        raise FileNotFoundError(f"{top} holds no event files (names with 'tfevents' in them)")
    return sorted(runs, key=lambda run: run.name)


def _walk_past_workers(top: Location) -> Iterator[tuple[str, Sequence[Entry]]]:
    """As `Store.walk`, but it makes no call for a worker's folder: there may be thousands."""
    if top.store.lists_flat:
        yield from top.store.walk(top.path)
        return
    pending = [""]
    while pending:
        below = pending.pop()
        entries = [] if is_worker_folder(below) else (top / below).entries()
        pending += [posixpath.join(below, entry.name) for entry in entries if entry.is_dir]
        yield below, entries


def _scans(cursor: Cursor, size: int, whole: bool) -> Iterator[tuple[bytes, Scan]]:
    file = cursor.file
    if not size and file.store.has_leases and not is_ours(file.name):
        # Java's hflush leaves the listed length at 0, and no writer ends with that.
        raise HeldOpenError(file, 0, 0, ", or is empty")
    yield from cursor.read(size, final=True)
    if whole and cursor.offset < size:
        raise OSError("it is shorter than it was listed")


def merged_name(files: list[Entry]) -> str:
    """Of the latest compacted file; "" if there is none."""
    return max((entry.name for entry in files if is_compacted(entry.name)), default="")


def _is_replaced(name: str, merged: str) -> bool:
    return name < merged and is_ours(name)


def _renamed(copy: Entry, files: list[Entry]) -> Entry | None:
    """What a temporary copy has become, now that it is complete."""
    log = log_of(copy.name)
    shorter = (each for each in files if len(each.name) < len(copy.name))
    return next((each for each in shorter if log_of(each.name) == log), None)


def _unreadable(place: Location, error: OSError) -> OSError:
    return type(error)(f"cannot read {place}: {error}")
