"""The records that task blocks write for the driver, beside their ordinary events.

A record is JSON in the plugin metadata of a value that has no data, which TensorBoard ignores.
docs/formats.md describes the fields.
"""

import json
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from bigdl_tb.format.checks import MAX_STEP, MIN_STEP, check_tag
from bigdl_tb.format.events import value_event
from bigdl_tb.format.framing import Scan
from bigdl_tb.format.histogram import Histogram
from bigdl_tb.format.wire import nested

PLUGIN_NAME = "bigdl_tb"
VERSION = 1

# "closed" is a generator that was closed early: it counts, but may have seen part of its rows.
State = Literal["open", "ok", "closed", "failed"]
# tag, step, reduce, count of values, their weight, their reduction, wall time of the last
Partial = tuple[str, int, str, int, float, Any, float]
HISTOGRAM = "histogram"
REDUCES = ("mean", "sum", "min", "max")
SUMMARIES = ("train", "validation")

_TAG = nested(1, PLUGIN_NAME.encode())
_MARK = _TAG + b"\x4a"  # metadata straight after the tag: a value with no data
_LEAST_BYTES = 128


@dataclass(slots=True)
class Record:
    """What one block has logged since its last record."""

    run: str
    block: str
    summary: str
    share: int | str
    attempt: tuple[float, int]  # unique, and greater for a later attempt
    started: float
    time: float
    state: State = "open"
    serial: int = 0
    dataset: str | None = None
    parts: int | None = None
    stage: int | None = None
    partition: int | None = None
    retry: int = 0
    error: str | None = None
    values: list[Partial] = field(default_factory=list)
    health: dict[str, float] = field(default_factory=dict)
    measures: list[Any] = field(default_factory=list)  # each a metric, value, step and labels


_FIELDS = [each.name for each in fields(Record)]
_STATES = get_args(State)
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("run", "block"), str),
    **dict.fromkeys(("started", "time"), float | int),
    **dict.fromkeys(("serial", "retry"), int),
    **dict.fromkeys(("dataset", "error"), str | None),
    **dict.fromkeys(("parts", "stage", "partition"), int | None),
    "share": int | str,
    "health": dict,
    "measures": list,
}


def encode_record(record: Record) -> bytes:
    content = {name: getattr(record, name) for name in _FIELDS}
    text = json.dumps(
        {"version": VERSION, **content}, separators=(",", ":"), default=Histogram.to_json
    )
    metadata = nested(1, _TAG + nested(2, text.encode()))
    return value_event(_TAG + nested(9, metadata), 0, record.time)


def record_payloads(data: bytes, found: Scan) -> Iterator[bytes]:
    """The payloads that hold a record, picked out without parsing the others."""
    long = found.lengths > _LEAST_BYTES
    for start, length in zip(
        found.starts[long].tolist(), found.lengths[long].tolist(), strict=True
    ):
        if data.find(_MARK, start, start + 40) >= 0:
            yield data[start : start + length]


def decode_record(payload: bytes) -> Record:
    """Raises ValueError for a record that this release cannot read."""
    try:
        stored = json.loads(payload[payload.index(b'{"version"') :])
        if stored["version"] > VERSION:
            raise ValueError(f"it has format version {stored['version']}; upgrade bigdl_tb")
        record = Record(**{name: stored[name] for name in _FIELDS if name in stored})
        record.attempt = (float(record.attempt[0]), operator.index(record.attempt[1]))
        record.values = [_partial(*value) for value in record.values]
        record.health = {name: count + 0 for name, count in dict(record.health).items()}
        if not all(isinstance(getattr(record, name), kind) for name, kind in _TYPES.items()):
            raise TypeError("a field has the wrong type")
        if record.summary not in SUMMARIES or record.state not in _STATES:
            raise KeyError(record.summary, record.state)
    except (KeyError, IndexError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"it is malformed ({error!r})") from error
    return record


def _partial(
    tag: str, step: int, how: str, count: int, weight: float, x: Any, time: float
) -> Partial:
    whole = type(step) is type(count) is int and MIN_STEP <= step <= MAX_STEP
    if (
        not whole
        or not tag
        or (how not in REDUCES and how != HISTOGRAM)
        or (count and not weight > 0)
    ):
        raise TypeError("a value has the wrong form")
    if count:
        x = Histogram.from_json(x) if how == HISTOGRAM else float(x)
    return check_tag(tag), step, how, count, float(weight), x, float(time)
