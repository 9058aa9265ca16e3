"""Whether something may still write to a folder."""

import os
import time

from bigdl_tb.format.names import is_compacted, is_ours, write_order
from bigdl_tb.reader.files import event_files
from bigdl_tb.run.manifest import Manifest, load_manifests
from bigdl_tb.run.rebuild import looks_live
from bigdl_tb.run.spec import SUMMARIES
from bigdl_tb.storage.location import Location

QUIET_SECONDS = 300


class Liveness:
    def __init__(self) -> None:
        self._manifests: dict[Location, list[Manifest]] = {}

    def sign_of_life(self, folder: Location) -> str | None:
        """A run's manifests speak for its folders. Elsewhere, only the files' times can tell."""
        place = folder if folder.root else Location("", os.path.realpath(folder.path))
        child, in_a_run = "", False
        while True:
            its_own = child in (*SUMMARIES, "executors")
            manifests = self._at(place, required=its_own)
            if any(map(looks_live, manifests)):
                return f"the run in {place} is live, or its driver died a moment ago"
            in_a_run |= its_own and bool(manifests)
            if place == place.parent:
                break
            child, place = place.name, place.parent
        if in_a_run:
            return None
        for entry in event_files(folder.entries()):
            # Object stores give us no time, but there each flush makes a name that holds one.
            changed = entry.modified or (write_order(entry.name)[0] if is_ours(entry.name) else 0)
            if time.time() - changed < QUIET_SECONDS and not is_compacted(entry.name):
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
