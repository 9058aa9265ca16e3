"""The small JSON file by which each run is known, in `runs/`.

It lives outside the summaries, so that they can be rebuilt from nothing.
"""

import json
import time
from dataclasses import asdict, dataclass, field, fields

from bigdl_tb.storage.location import Location
from bigdl_tb.storage.store import Entry

VERSION = 1
HEARTBEAT_SECONDS = 60.0


@dataclass
class Manifest:
    id: str
    number: int  # orders the runs of one folder, whatever their drivers' clocks say
    started: float
    resumes: dict[str, int] = field(default_factory=dict)  # by summary
    seen: float = 0.0
    closed: bool = False

    def file(self, folder: Location) -> Location:
        return folder / "runs" / f"{self.number:06}.{self.id}.json"

    def store(self, folder: Location) -> None:
        self.seen = time.time()
        text = json.dumps({"version": VERSION, **asdict(self)})
        folder.store.put(self.file(folder).path, [text.encode()])


def next_number(folder: Location) -> int:
    names = _names((folder / "runs").tidied())
    return 1 + max((int(name.split(".")[0]) for name in names), default=0)


def load_manifests(folder: Location) -> list[Manifest]:
    """Oldest first."""
    manifests = []
    for name in _names((folder / "runs").entries()):
        file = folder / "runs" / name
        try:
            stored = json.loads(file.read())
            if stored["version"] > VERSION:
                raise ValueError(f"it has format version {stored['version']}; upgrade bigdl_tb")
            manifests.append(
                Manifest(**{each.name: stored[each.name] for each in fields(Manifest)})
            )
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"cannot read {file}: {error}") from None
    return manifests


def _names(entries: list[Entry]) -> list[str]:
    names = (entry.name for entry in entries)
    return sorted(name for name in names if name.endswith(".json") and name.split(".")[0].isdigit())
