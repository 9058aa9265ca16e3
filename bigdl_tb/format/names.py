"""Event file names: `bigdl.tfevents.<seconds>.<hostname>.<serial>.<pid>-<token>`."""

import os
import re
import socket
import time
from collections.abc import Iterable

COMPACTED = ".compacted"

_PREFIX = "bigdl.tfevents."
_ANY_BIGDL = re.compile(r"bigdl\.tfevents\.(\d{10})\.")
_OURS = re.compile(r"bigdl\.tfevents\.(\d{10})\.(.+)\.(\d{6})\.\d+-[0-9a-f]{8}")
_SECONDS = re.compile(r"tfevents\.(\d+(?:\.\d+e\d+)?)")


def hostname() -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "_", socket.gethostname())


def is_event_file(name: str) -> bool:
    # Hadoop and rsync keep checksums and partial copies under names that start with a dot.
    return "tfevents" in name and not name.startswith(".")


def is_ours(name: str) -> bool:
    return _OURS.match(name) is not None


def is_compacted(name: str) -> bool:
    """Such a file replaces those of ours that sort before it."""
    ours = _OURS.match(name)
    return ours is not None and name[ours.end() :] == COMPACTED


def check_suffix(suffix: object) -> str:
    if not isinstance(suffix, str):
        raise TypeError(f"filename_suffix must be text, not {type(suffix).__name__}")
    if re.search(r"[/:\x00]", suffix) or len(suffix.encode()) > 100 or suffix == COMPACTED:
        raise ValueError(f"filename_suffix {suffix!r:.120} cannot be the end of a file's name")
    return suffix


def write_order(name: str) -> tuple[float, str]:
    """A sort key that orders the files of different programs by time, and ours by name."""
    match = _SECONDS.search(name)
    return float(match[1]) if match else 0.0, name


def next_name(existing: Iterable[str], suffix: str = "") -> str:
    """A name that no other writer will choose, and that sorts after every BigDL name given."""
    seconds, host, serial = int(time.time()), hostname(), 0
    last = max(filter(_ANY_BIGDL.match, existing), default="")
    if last >= f"{_PREFIX}{seconds:010}":
        seconds = int(last.split(".")[2])
        ours = _OURS.match(last)
        if ours and ours[2] == host and ours[3] != "999999":
            serial = int(ours[3]) + 1
        elif last >= f"{_PREFIX}{seconds:010}.{host}.":
            seconds += 1
    return f"{_PREFIX}{seconds:010}.{host}.{serial:06}.{os.getpid()}-{os.urandom(4).hex()}{suffix}"
