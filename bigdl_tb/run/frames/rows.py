"""Getting a DataFrame's rows to the metrics, and their complaints back."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from bigdl_tb.metrics.columns import find_column
from bigdl_tb.metrics.specs import Specs, Tallies

# Spark's batches are too small to be split into segments cheaply.
_CHUNK_ROWS, _CHUNK_BYTES = 1 << 20, 64 << 20


class BadRowsError(ValueError):
    """Its name is how the driver finds the message, in what Spark makes of a task's error."""


def places_in(frame: Any, specs: Specs) -> list[int]:
    """Of the columns that the specs need. Raises if one is missing or of the wrong type."""
    if not hasattr(frame, "mapInArrow"):
        raise TypeError(
            f"df must be a Spark DataFrame, not {type(frame).__name__}. "
            "For other data, use log.add_metrics in a run.task() block"
        )
    from pyspark.sql.pandas.types import to_arrow_type

    fields = frame.schema.fields
    places = [find_column([field.name for field in fields], name) for name in specs.columns]
    empty = {}
    for name, place in zip(specs.columns, places, strict=True):
        kind = fields[place].dataType
        try:
            empty[name] = pa.array([], to_arrow_type(getattr(kind, "sqlType", lambda k=kind: k)()))
        except TypeError:
            raise TypeError(f"column {name!r} cannot be of type {kind.simpleString()}") from None
    specs.tally(empty)
    return places


def numbered(frame: Any) -> Any:
    """Users' names may be repeated, or hold dots and backticks."""
    return frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))


class Accumulator:
    """Tallies a task's batches, many at a time."""

    def __init__(self, specs: Specs) -> None:
        self.segments: dict[str, Any] = {}  # their values, by name
        self._specs = specs
        self._total: Tallies = {}
        self._waiting: list[Sequence[pa.Array]] = []
        self._rows = self._bytes = 0

    def add(self, columns: Sequence[pa.Array]) -> None:
        self._waiting.append(columns)
        self._rows += len(columns[0])
        self._bytes += sum(column.get_total_buffer_size() for column in columns)
        if self._rows >= _CHUNK_ROWS or self._bytes >= _CHUNK_BYTES:
            self._tally()

    def take(self) -> Tallies:
        self._tally()
        total, self._total = self._total, {}
        return total

    def _tally(self) -> None:
        if self._waiting:
            columns = map(pa.chunked_array, zip(*self._waiting, strict=True))
            batch = dict(zip(self._specs.columns, columns, strict=True))
            self._waiting, self._rows, self._bytes = [], 0, 0
            with in_task():
                self._total = self._specs.merged(
                    [self._total, self._specs.tally(batch, self.segments)]
                )


@contextlib.contextmanager
def in_task() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadRowsError(" ".join(str(error).split())) from error


@contextlib.contextmanager
def on_driver() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if found := re.search(rf"\.{BadRowsError.__name__}: (.*)", str(error)):
            raise ValueError(found[1]) from None
        raise
