"""Finding the folders of `Run`s below a log folder, in the background."""

import posixpath
import re
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from bigdl_tb.storage.location import Location

_MANIFEST = re.compile(r"\d+\.\w+\.json")
_OWN_FOLDERS = ("executors", "runs", "train", "validation")
_PAUSE_SECONDS = 2.0


class Job(NamedTuple):
    folder: "Location"
    runs: list[str]  # `<number>.<id>`, oldest first
    modified: float


class JobFinder:
    """Searches until it has found a job, and from then on only when somebody looks."""

    def __init__(self, top: Any) -> None:
        self.jobs: dict[str, Job] = {}
        self.name = ""
        self.searched = False
        self.error: str | None = None
        self._top = top
        self._looked = threading.Event()
        threading.Thread(target=self._keep_searching, name="bigdl_tb.tab", daemon=True).start()

    def look(self) -> dict[str, Job]:
        self._looked.set()
        return self.jobs

    def _keep_searching(self) -> None:
        try:
            from bigdl_tb.storage.location import locate

            if not self._top:
                raise ValueError("This tab needs TensorBoard to be started with --logdir.")
            top = locate(self._top)
        except Exception as error:  # a folder that only TensorBoard can read, for one
            self.error, self.searched = str(error), True
            return
        self.name = str(top)
        while True:
            started = time.monotonic()
            try:
                self._search(top)
            except Exception as error:  # whatever it was, the next search tries again
                self.error = f"cannot read {top} for now: {error}"
            self.searched = True
            took = time.monotonic() - started
            self._looked.clear()
            time.sleep(max(_PAUSE_SECONDS, 2 * took))
            # A large folder with no job in it is seldom searched unasked.
            self._looked.wait(None if self.jobs else 50 * took)

    def _search(self, top: "Location") -> None:
        found: dict[str, Job] = {}
        pending, failure = deque([""]), None
        while pending:
            name = pending.popleft()
            folder = top / name
            pace(top)
            try:
                children = [entry.name for entry in folder.entries() if entry.is_dir]
                files = (folder / "runs").entries() if "runs" in children else []
            except OSError as error:
                if not name:
                    raise
                failure = f"cannot read {folder} for now: {error}"
                continue
            if manifests := [file for file in files if _MANIFEST.fullmatch(file.name)]:
                runs = sorted(file.name.removesuffix(".json") for file in manifests)
                found[name or "."] = Job(folder, runs, max(file.modified for file in manifests))
                children = [child for child in children if child not in _OWN_FOLDERS]
            pending += [posixpath.join(name, child) for child in children]
        self.jobs, self.error = found, failure


def pace(place: "Location") -> None:
    """Before a call to storage that others share. The other tabs have their own allowance."""
    from bigdl_tb.storage.store import MAX_CALLS_PER_SECOND

    if place.root:
        time.sleep(1 / MAX_CALLS_PER_SECOND)
