"""Logs as Arrow tables."""

from collections.abc import Iterable

import pyarrow as pa

from bigdl_tb.format.columns import Columns
from bigdl_tb.reader.files import find_runs
from bigdl_tb.reader.points import scalars_of
from bigdl_tb.storage.location import Options, PathArg, locate

Tags = str | Iterable[str] | None

SCALARS = pa.schema(
    [
        ("run", pa.string()),
        ("tag", pa.string()),
        ("step", pa.int64()),
        ("value", pa.float64()),
        ("wall_time", pa.float64()),
    ]
)


def read_scalars(path: PathArg, tags: Tags = None, *, storage_options: Options = None) -> pa.Table:
    """Every scalar in a file or a folder tree: `run, tag, step, value, wall_time`."""
    wanted = tag_set(tags)
    batches = []
    for run in find_runs(locate(path, storage_options)):
        names, parts = scalars_of(run, wanted)
        batches += [scalar_batch(run.name, names, part) for part in parts]
    return pa.Table.from_batches(batches, SCALARS)


def scalar_batch(run: str, tags: list[str], columns: Columns) -> pa.RecordBatch:
    runs = pa.repeat(pa.scalar(run, pa.string()), len(columns.step))
    names = pa.array(tags, pa.string()).take(columns.code)
    return pa.record_batch([runs, names, *columns[1:]], schema=SCALARS)


def tag_set(tags: Tags) -> frozenset[str] | None:
    if tags is None:
        return None
    wanted = [tags] if isinstance(tags, str) or not isinstance(tags, Iterable) else list(tags)
    if not all(isinstance(tag, str) for tag in wanted):
        raise TypeError(f"tags must be a tag or a list of tags, not {tags!r}")
    return frozenset(wanted)
