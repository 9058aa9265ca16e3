"""What a reader is asked for: a path or a `Run`, with or without the executors' raw rows."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from bigdl_tb.format.folders import is_worker_folder
from bigdl_tb.reader.files import RunFiles, find_runs
from bigdl_tb.storage.location import Location, Options, PathArg, locate


@runtime_checkable
class Logs(Protocol):
    """A `Run`, which this layer cannot import."""

    def _folder_to_read(self) -> Location:
        """Its folder, once that holds what has been logged."""


@dataclass(frozen=True)
class Scope:
    top: Location
    executors: bool | None = None  # None reads them too, but the caller may not know of them
    is_run: bool = False

    @classmethod
    def of(cls, path: PathArg | Logs, executors: bool | None, options: Options) -> "Scope":
        if not (executors is None or isinstance(executors, bool)):
            raise TypeError(f"executors must be True or False, not {executors!r}")
        if not isinstance(path, Logs):
            return cls(locate(path, options), executors)
        if options:
            raise ValueError("a Run has its own storage_options: leave them out, or pass run.path")
        return cls(path._folder_to_read(), executors, is_run=True)

    @property
    def has_executors(self) -> bool:
        return self.executors is not False

    def runs(self) -> list[RunFiles]:
        return find_runs(self.top, executors=self.has_executors, may_be_empty=self.is_run)

    def warn_if_mixed(self, runs: Iterable[str], switch: str, stacklevel: int = 1) -> bool:
        """`runs` are those that give rows, and `switch` is how the caller would leave some out."""
        if self.executors is not None or len(set(map(is_worker_folder, runs))) < 2:
            return False
        warnings.warn(
            f"the rows of {self.top} include executors' raw rows beside the summaries made from "
            f"them, so a sum can count twice: {switch}",
            RuntimeWarning,
            stacklevel=stacklevel + 1,
        )
        return True
