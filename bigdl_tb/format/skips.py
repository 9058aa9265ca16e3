"""Marks by which a reader of task records passes over a worker's own events without fetching them.

A mark is an event that TensorBoard ignores. It gives the length of the events that follow it, and
their last four bytes, by which a reader knows that it has landed where they end.
"""

import struct

from bigdl_tb.format.events import value_event
from bigdl_tb.format.records import PLUGIN_NAME
from bigdl_tb.format.wire import nested

LEAST_BYTES = 4096  # fewer cost less to read than to pass over

_FIELDS = struct.Struct("<4sQ4s")


def skippable(events: bytes, wall_time: float) -> bytes:
    if len(events) < LEAST_BYTES:
        return events
    name = nested(1, PLUGIN_NAME.encode())
    content = nested(2, _FIELDS.pack(b"skip", len(events), events[-4:]))
    return value_event(name + nested(9, nested(1, name + content)), 0, wall_time) + events
