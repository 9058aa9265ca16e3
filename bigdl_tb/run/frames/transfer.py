"""How an evaluation's rows and states cross between the JVM and Python, as Arrow batches."""

import pickle
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from bigdl_tb.metrics.binary import Binary
from bigdl_tb.metrics.specs import Specs
from bigdl_tb.run.driver.plans import PYTHON_NODE
from bigdl_tb.run.frames.rows import classic_context
from bigdl_tb.run.pyspark_private import physical_plan

SCHEMA = "route long, content binary"
BATCH_BYTES = 16 << 20

# Where a batch is limited only by its rows, 10,000 pieces of this size still make a small one.
_PIECE_BYTES = 6 << 10
_PIECE_HEADER = struct.Struct("<4I")  # sender, the item's number, the piece's number, pieces
_BY_ROWS = {
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),  # Spark's value for "no limit"
    "spark.sql.execution.arrow.maxRecordsPerBatch": "4096",  # what its Parquet reader holds at once
}
# A line of a plan that runs Python, or that reads an RDD, which may do so out of the plan's sight.
_MAY_RUN_PYTHON = re.compile(rf"^.*(?:{PYTHON_NODE.pattern}|RDD)", re.MULTILINE)


def collect(job: Any, rows: Any, specs: Specs, own_functions: int) -> list[Any]:
    """Collect `job`, which evaluates `rows`. Where that is safe, only a count limits a batch.

    To limit a batch's bytes, Spark 4 measures it after each row, which takes up to five times as
    long as the rest of the transfer. That limit stays if the rows are wide, if the user has set
    either limit, or if the job has Python functions beyond our `own_functions`: theirs may be given
    wide rows, such as images.
    """
    context, settings = classic_context(job), job.sparkSession.conf
    if (
        context is None
        or not _has_narrow_rows(rows, specs)
        or any(settings.get(key, None) or context.getLocalProperty(key) for key in _BY_ROWS)
        or len(_MAY_RUN_PYTHON.findall(physical_plan(job))) > own_functions
    ):
        return list(job.collect())
    # Tasks read their SQL settings from this thread's properties, so the session is left alone.
    try:
        for key, value in _BY_ROWS.items():
            context.setLocalProperty(key, value)
        return list(job.collect())
    finally:
        for key in _BY_ROWS:
            context.setLocalProperty(key, None)


def _has_narrow_rows(rows: Any, specs: Specs) -> bool:
    """Return whether no column holds bytes or nested values, other than a `Binary`'s two scores."""
    from pyspark.sql.types import AtomicType, BinaryType

    metrics = (combiner.metric for combiner in specs.combiners.values())
    scores = {name for metric in metrics if isinstance(metric, Binary) for name in metric.columns}
    return all(
        isinstance(field.dataType, AtomicType) and not isinstance(field.dataType, BinaryType)
        for name, field in zip(specs.columns, rows.schema, strict=False)
        if name not in scores
    )


def packed(items: Iterable[tuple[int, Any]], sender: int) -> Iterator[pa.RecordBatch]:
    """Pickle pairs of a route and an item, and yield them as batches of about `BATCH_BYTES`.

    An item is cut into pieces, a row each, so that no number of large states can overflow the
    batches that Spark makes after the shuffle. `sender` must differ between the tasks of a stage.
    """
    routes: list[int] = []
    contents: list[bytes] = []
    size = 0
    for number, (route, item) in enumerate(items):
        data = pickle.dumps(item)
        starts = range(0, len(data), _PIECE_BYTES)
        for place, start in enumerate(starts):
            if size > BATCH_BYTES:
                yield pa.record_batch([routes, contents], ["route", "content"])
                routes, contents, size = [], [], 0
            header = _PIECE_HEADER.pack(sender, number, place, len(starts))
            routes.append(route)
            contents.append(header + data[start : start + _PIECE_BYTES])
            size += len(contents[-1])
    if routes:
        yield pa.record_batch([routes, contents], ["route", "content"])


def unpacked(contents: Iterable[bytes]) -> Iterator[tuple[Any, int]]:
    """Yield each item that `packed` has cut up, and its bytes. Pieces may come in any order."""
    waiting: dict[tuple[int, int], dict[int, bytes]] = defaultdict(dict)
    for content in contents:
        sender, number, place, count = _PIECE_HEADER.unpack_from(content)
        pieces = waiting[sender, number]
        pieces[place] = content[_PIECE_HEADER.size :]
        if len(pieces) == count:
            del waiting[sender, number]
            data = b"".join(pieces[place] for place in range(count))
            yield pickle.loads(data), len(data)
    if waiting:
        raise RuntimeError("Spark has delivered only a part of a metric's state")
