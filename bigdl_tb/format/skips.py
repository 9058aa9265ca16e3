"""Marks by which a reader of task records passes over a worker's own events without fetching them.

A mark is an event that TensorBoard ignores. It gives the length of the events that follow it, and
their last four bytes, by which a reader knows that it has landed where they end.
"""

import struct

from bigdl_tb.format.events import value_event
from bigdl_tb.format.framing import HEADER_BYTES, Scan
from bigdl_tb.format.records import PLUGIN_NAME
from bigdl_tb.format.wire import nested

LEAST_BYTES = 4096  # fewer cost less to read than to pass over

_FIELDS = struct.Struct("<Q4s")
_TIME_BYTES, _CRC_BYTES = 9, 4


def skippable(events: bytes, wall_time: float) -> bytes:
    if len(events) < LEAST_BYTES:
        return events
    return _mark(_FIELDS.pack(len(events), events[-4:]), wall_time) + events


def last_run(data: bytes, found: Scan) -> tuple[int, bytes] | None:
    """Where the events behind the last sound mark end, perhaps beyond `data`, and their ending."""
    at = data.rfind(_MARK, 0, found.end)
    index = int(found.starts.searchsorted(at - _TIME_BYTES))
    if at < 0 or index == len(found.starts) or found.starts[index] != at - _TIME_BYTES:
        return None  # such bytes inside another event are no mark
    if found.lengths[index] != _TIME_BYTES + len(_MARK) + _FIELDS.size:
        return None
    length, ending = _FIELDS.unpack_from(data, at + len(_MARK))
    return at + len(_MARK) + _FIELDS.size + _CRC_BYTES + length, ending


def _mark(fields: bytes, wall_time: float) -> bytes:
    name = nested(1, PLUGIN_NAME.encode())
    content = nested(2, b"skip" + fields)
    return value_event(name + nested(9, nested(1, name + content)), 0, wall_time)


# What every mark has between its time and its fields.
_MARK = _mark(bytes(_FIELDS.size), 1.0)[HEADER_BYTES + _TIME_BYTES : -_FIELDS.size - _CRC_BYTES]
