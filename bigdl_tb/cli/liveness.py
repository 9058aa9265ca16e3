"""Whether something may still write to a folder."""

import math
import os
import time

from bigdl_tb.format.names import is_compacted, is_ours, write_order
from bigdl_tb.reader.files import event_files
from bigdl_tb.run.layout import EXECUTORS, SUMMARIES
from bigdl_tb.run.manifest import Manifest, load_manifests
from bigdl_tb.storage.location import Location

QUIET_SECONDS = 300


class Liveness:
    def __init__(self) -> None:
        self._manifests: dict[Location, list[Manifest]] = {}

    def sign_of_life(self, folder: Location) -> str | None:
        """A run's manifests speak for its folders. Elsewhere, only the files' times can tell."""
        place = folder if folder.root else Location("", os.path.realpath(folder.path))
        below: list[str] = []  # the folder's path from `place`
        vouched: float | None = None
        while True:
            manifests = self._at(place, required=_is_standard(below))
            if any(manifest.looks_live for manifest in manifests):
                return f"the run in {place} is live, or its driver died a moment ago"
            if manifests and vouched is None:  # the nearest run is the folder's own
                vouched = _vouched_until(below, manifests)
            if place == place.parent:
                break
            below, place = [place.name, *below], place.parent
        if vouched == math.inf:
            return None
        since = max(time.time() - QUIET_SECONDS, vouched or 0)
        for entry in event_files(folder.entries()):
            # Object stores give us no time, but there each flush makes a name that holds one.
            changed = entry.modified or (write_order(entry.name)[0] if is_ours(entry.name) else 0)
            if changed > since and not is_compacted(entry.name):
                return f"it changed in the last {QUIET_SECONDS // 60} minutes, and may be live"
        return None

    def _at(self, place: Location, *, required: bool) -> list[Manifest]:
        if place not in self._manifests:
            try:
                self._manifests[place] = load_manifests(place)
            except NotADirectoryError:
                return []
            except (OSError, ValueError):
                if required:
                    raise
                return []  # a folder far above may be closed to us, or another program's
        return self._manifests[place]


def _is_standard(below: list[str]) -> bool:
    return bool(below) and below[0] in (*SUMMARIES, EXECUTORS)


def _vouched_until(below: list[str], manifests: list[Manifest]) -> float:
    """Until when the changes in a folder below an ended run are taken to be that run's."""
    if not below or (len(below) > 1 and below[-1] in SUMMARIES):
        return 0  # no summary, or where a plain TrainSummary of another app would write
    if _is_standard(below):
        return math.inf
    # A summary can have any name, and so can another writer's folder: what came later is not ours.
    return max(manifest.seen for manifest in manifests)
