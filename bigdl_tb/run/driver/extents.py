"""Each tag's last step, kept beside a summary's files so that a new run need not read them all.

It is only a cache: it holds for one exact set of files, and is ignored beside any other.
"""

import hashlib
import json
import operator

from bigdl_tb.reader.files import RunFiles
from bigdl_tb.run.layout import EXTENTS

LEAST_FILES = 8  # fewer cost less to read than this does to write

_VERSION = 1
_MAX_BYTES = 16 << 20


def load_extents(run: RunFiles) -> dict[str, int] | None:
    if len(run.files) < LEAST_FILES:
        return None
    try:
        stored = json.loads(run.folder.store.read((run.folder / EXTENTS).path, 0, _MAX_BYTES))
        if (stored["version"], stored["files"]) != (_VERSION, digest(run)):
            return None
        return {tag: operator.index(step) for tag, step in stored["ends"].items()}
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None


def store_extents(run: RunFiles, ends: dict[str, int]) -> None:
    text = json.dumps({"version": _VERSION, "files": digest(run), "ends": ends})
    run.folder.store.put((run.folder / EXTENTS).path, [text.encode()])


def digest(run: RunFiles) -> str:
    return hashlib.sha256(json.dumps([entry[:2] for entry in run.files]).encode()).hexdigest()
