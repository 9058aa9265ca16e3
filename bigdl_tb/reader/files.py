"""Finding event files, and reading a folder's in order."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bigdl_tb.format.framing import Scan
from bigdl_tb.format.names import is_compacted, is_event_file, is_ours, write_order
from bigdl_tb.reader.cursor import Cursor, HeldOpenError
from bigdl_tb.storage.location import Location
from bigdl_tb.storage.store import Entry


@dataclass(frozen=True)
class RunFiles:
    """A run as TensorBoard means it: one folder's event files, oldest first."""

    name: str
    folder: Location
    files: list[Entry]

    @classmethod
    def of(cls, folder: Location) -> "RunFiles":
        return cls(".", folder, event_files(folder.entries()))

    def scans(self, *, whole: bool = False) -> Iterator[tuple[bytes, Scan]]:
        """With `whole`, for a caller that will supersede them, a file in part is an OSError."""
        for entry in self.files:
            file = self.folder / entry.name
            cursor = Cursor(file)
            try:
                if not entry.size and file.store.has_leases and not is_ours(entry.name):
                    # Java's hflush leaves the listed length at 0, and no writer ends with that.
                    raise HeldOpenError(file, 0, 0, ", or is empty")
                yield from cursor.read(entry.size, final=True)
                if whole and cursor.offset < entry.size:
                    raise OSError("it is shorter than it was listed")
            except HeldOpenError as error:
                if whole:
                    raise
                warnings.warn(str(error), RuntimeWarning, stacklevel=2)
            except OSError as error:
                raise _unreadable(file, error) from error


def event_files(entries: Iterable[Entry]) -> list[Entry]:
    """Those that stand, oldest first."""
    found = [entry for entry in entries if not entry.is_dir and is_event_file(entry.name)]
    if merged := max((entry.name for entry in found if is_compacted(entry.name)), default=""):
        found = [entry for entry in found if entry.name >= merged or not is_ours(entry.name)]
    return sorted(found, key=lambda entry: write_order(entry.name))


def entry_at(top: Location) -> Entry:
    try:
        return top.store.stat(top.path)
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(f"{top} does not exist") from None
    except OSError as error:
        raise _unreadable(top, error) from error


def find_runs(top: Location) -> list[RunFiles]:
    """The runs at or below `top`, by name. A single file is a run too, whatever its name."""
    entry = entry_at(top)
    if not entry.is_dir:
        return [RunFiles(".", top.parent, [entry])]
    try:
        runs = [
            RunFiles(below or ".", top / below, files)
            for below, entries in top.store.walk(top.path)
            if (files := event_files(entries))
        ]
    except OSError as error:
        raise _unreadable(top, error) from error
    if not runs:
        raise FileNotFoundError(f"{top} holds no event files (names with 'tfevents' in them)")
    return sorted(runs, key=lambda run: run.name)


def _unreadable(place: Location, error: OSError) -> OSError:
    return type(error)(f"cannot read {place}: {error}")
