"""One pass over a DataFrame. The states are the job's own output, so Spark makes them exact.

Each task tallies its rows, and a second stage merges the tasks' states and works out the figures.
So the driver gets the same few bytes, whatever the number of rows and partitions.
"""

import pickle
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from bigdl_tb.metrics.specs import Outputs, Specs, Tallies
from bigdl_tb.run.frames.rows import Accumulator, in_task, numbered, on_driver, places_in

_SCHEMA = "segment string, content binary"
_BATCH_BYTES = 16 << 20
_USUAL_MERGERS, _MOST_MERGERS = 8, 64


def evaluate(frame: Any, specs: Specs) -> tuple[dict[str, Any], dict[str, Outputs]]:
    """Each segment's values and outputs, by its name, which is "" for the whole."""
    places = places_in(frame, specs)
    if frame.isStreaming:
        raise ValueError("df is a stream: use run.watch, or call run.evaluate in foreachBatch")
    needed = numbered(frame).select(*(f"c{place}" for place in places))
    states = numbered(needed).mapInArrow(partial(_tally, specs), _SCHEMA)
    merged = states.repartition(_mergers(frame) if specs.by else 1, "segment")
    with on_driver():
        rows = merged.mapInArrow(partial(_merge, specs), _SCHEMA).collect()
    values, outputs = {}, specs.outputs({})
    for name, content in rows:
        values[name], outputs[name] = pickle.loads(content)
    specs.require_few(set(outputs))
    return values, outputs


def _mergers(frame: Any) -> int:
    try:
        return min(frame.sparkSession.sparkContext.defaultParallelism, _MOST_MERGERS)
    except (AttributeError, NotImplementedError):  # Spark Connect
        return _USUAL_MERGERS


def _tally(specs: Specs, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    rows = Accumulator(specs)
    for batch in batches:
        rows.add(batch.columns)
    return _batches(
        (segment, (rows.segments.get(segment, ()), name, specs.combiners[name].encode(tally)))
        for (segment, name), tally in rows.take().items()
    )


def _merge(specs: Specs, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    values: dict[str, Any] = {}
    parts: list[Tallies] = []
    size = 0
    with in_task():
        for batch in batches:
            for segment, content in zip(*batch.to_pydict().values(), strict=True):
                values[segment], name, state = pickle.loads(content)
                parts.append({(segment, name): specs.combiners[name].decode(state)})
                if (size := size + len(state) + 1000) > 2 * _BATCH_BYTES:
                    parts, size = [specs.merged(parts)], 0
        outputs = specs.outputs(specs.merged(parts))
    return _batches((name, (each, outputs[name])) for name, each in values.items())


def _batches(rows: Iterable[tuple[str, Any]]) -> Iterator[pa.RecordBatch]:
    segments: list[str] = []
    contents: list[bytes] = []
    size = 0
    for segment, content in rows:
        if size > _BATCH_BYTES:
            yield pa.record_batch([segments, contents], ["segment", "content"])
            segments, contents, size = [], [], 0
        segments.append(segment)
        contents.append(pickle.dumps(content))
        size += len(contents[-1])
    if segments:
        yield pa.record_batch([segments, contents], ["segment", "content"])
