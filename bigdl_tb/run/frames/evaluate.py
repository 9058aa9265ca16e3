"""The Spark job behind `run.evaluate`. The states are its output, so retries cannot skew them.

Each task tallies its rows, or the groups that Spark has made of them. A second stage, whose tasks
are the mergers, merges the states and computes the figures. So what the driver gets does not grow
with the number of rows or partitions.

A route is the key by which states are shuffled to the mergers. All states of one segment and step
take the same route, and the whole's outline is sent along every route of its step.
"""

import datetime
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bigdl_tb.format.curve import run_starts
from bigdl_tb.format.dates import step_of
from bigdl_tb.metrics import segments
from bigdl_tb.metrics.intervals import FOLDS, FoldedRows
from bigdl_tb.metrics.metric import Tally
from bigdl_tb.metrics.result import Evaluated
from bigdl_tb.metrics.specs import Specs, Tallies
from bigdl_tb.run.frames import transfer
from bigdl_tb.run.frames.grouped import Grouped, grouped_for
from bigdl_tb.run.frames.grouping import UnresolvedError
from bigdl_tb.run.frames.rows import (
    Chunks,
    classic_context,
    in_task,
    needed_columns,
    numbered,
    on_driver,
)
from bigdl_tb.run.frames.steps import MAX_CELLS, StepColumn, fold_of_unit, step_column
from bigdl_tb.run.worker.identity import task_context

_USUAL_MERGERS, _MOST_MERGERS = 8, 64
_ROUTES_PER_MERGER = 8  # Spark deals routes by their hash, so with fewer some mergers would idle
_UNRESOLVED = -1  # in the route column, it asks the driver to run again on the plain path
_EPOCH = datetime.date(1970, 1, 1)


class _Job(NamedTuple):
    specs: Specs
    step: StepColumn | None
    mergers: int
    grouped: Grouped | None  # if Python gets groups of rows, and not the rows

    def routes(self, step: int) -> list[int]:
        """Return a step's routes: few if there are many steps, as each route gets an outline."""
        every = self.mergers * _ROUTES_PER_MERGER
        own = 1 if not self.specs.by else _ROUTES_PER_MERGER if self.step else every
        return [(step * own + place) % every for place in range(own)]


class _ShuffledState(NamedTuple):
    step: int
    segment: str | None  # None for the whole's outline
    values: tuple[Any, ...]  # the segment's values in the `by` columns
    name: str  # of the spec
    data: bytes
    folds: FoldedRows | None = None


def evaluate(
    frame: Any, specs: Specs, step: int | str, unit: Any
) -> tuple[dict[int, Evaluated], StepColumn | None]:
    """Run the job. Return the evaluations by ascending step, and the column if `step` names one."""
    needed = needed_columns(frame, specs)
    if frame.isStreaming:
        raise ValueError("df is a stream: use run.watch, or call run.evaluate in foreachBatch")
    column = step_column(frame, step) if isinstance(step, str) else None
    needed += [] if unit is None else [fold_of_unit(frame, unit)]
    needed += [column.expression] if column else []
    rows = numbered(numbered(frame).selectExpr(*needed))
    grouped = grouped_for(rows, specs, has_step=bool(column))
    job = _Job(specs, column, _mergers(frame) if specs.by or column else 1, grouped)
    merged = _collect(rows, job)
    if merged and merged[0].route == _UNRESOLVED:
        merged = _collect(rows, job._replace(grouped=None))
    by_step: dict[int, Evaluated] = defaultdict(lambda: Evaluated({}, specs.outputs({}), {}))
    if isinstance(step, int):
        by_step[step]  # creates the entry, which a fixed step gets even with no rows
    cells = [cell for cell, _ in transfer.unpacked(row.content for row in merged)]
    for own, segment, values, outputs in cells:
        evaluated = by_step[step if isinstance(step, int) else own]
        evaluated.values[segment], evaluated.outputs[segment] = values, outputs
    if column:
        column.require_few(len(by_step), len(cells) - len(by_step))
    for evaluated in by_step.values():
        specs.require_few(set(evaluated.outputs))
        evaluated.intervals.update(specs.take_intervals(evaluated.outputs))
    return dict(sorted(by_step.items())), column


def _collect(rows: Any, job: _Job) -> list[Any]:
    schema = transfer.SCHEMA
    sent = job.grouped.query(rows, job.specs) if job.grouped else rows
    if job.grouped and job.mergers == 1 and not job.specs.by:  # Spark has merged them already
        merged, stages = sent.coalesce(1).mapInArrow(partial(_tally_and_merge, job), schema), 1
    else:
        states = sent.mapInArrow(partial(_tally, job), schema).repartition(job.mergers, "route")
        merged, stages = states.mapInArrow(partial(_merge, job), schema), 2
    with on_driver():
        return transfer.collect(merged, rows, job.specs, own_functions=stages)


def _tally_and_merge(job: _Job, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    try:
        return _merge(job, _tally(job, batches))
    except UnresolvedError:
        return _batches([(_UNRESOLVED, None)])


def _mergers(frame: Any) -> int:
    context = classic_context(frame)
    return min(context.defaultParallelism, _MOST_MERGERS) if context else _USUAL_MERGERS


class _Task:
    """Tallies one task's rows, by step."""

    def __init__(self, job: _Job) -> None:
        self.tallies: dict[int, Tallies] = {}
        self.values: dict[str, Any] = {}  # of the segments, by name
        self._specs, self._step, self._grouped = job.specs, job.step, job.grouped
        # Folds are random, since dealing in turn could put all the positives in a few of them.
        self._random = np.random.default_rng(task_context().partitionId())

    def add(self, columns: list[pa.ChunkedArray]) -> None:
        specs = self._specs
        names = (
            [*specs.by, *(f"\0{n}" for n in range(len(columns) - len(specs.by)))]
            if self._grouped
            else specs.columns
        )
        table = pa.table(columns[: len(names)], names=names)
        folds = self._random.integers(0, FOLDS, len(table))
        if specs.has_units:
            of_units = columns[len(specs.columns)].to_numpy()
            folds = np.where(of_units < 0, folds, of_units)
        if self._step is None:
            return self._add(0, table, folds)
        if columns[-1].null_count:
            raise ValueError(f"step: column {self._step.name!r} has a null. Filter such rows out")
        order = (steps := columns[-1].to_numpy()).argsort(kind="stable")
        starts = run_starts(steps := steps[order]).tolist()
        self._step.require_few(
            len(starts), segments.count_pairs(columns[-1], table, specs.slicings)
        )
        table, folds = table.take(order), folds[order]
        for start, end in pairwise([*starts, len(steps)]):
            step = int(steps[start])
            step = _day(step, self._step.name) if self._step.has_dates else step
            self._add(step, table[start:end], folds[start:end])
        cells = sum(len(tallies) // len(specs.combiners) - 1 for tallies in self.tallies.values())
        return self._step.require_few(len(self.tallies), cells)

    def _add(self, step: int, table: pa.Table, folds: Any) -> None:
        if self._grouped:
            new = self._grouped.tally(self._specs, table, self.values)
        else:
            new = self._specs.tally(table, self.values, folds)
        self.tallies[step] = self._specs.merged([self.tallies.get(step, {}), new])


def _day(days: int, column: str) -> int:
    try:
        return step_of(_EPOCH + datetime.timedelta(days))
    except OverflowError:
        raise ValueError(f"step: column {column!r} has a day beyond the years 1 to 9999") from None


def _tally(job: _Job, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Run the first stage: tally a partition, and return its states with their routes."""
    specs, task, chunks = job.specs, _Task(job), Chunks()
    with in_task():
        for batch in batches:
            if chunks.add(batch.columns) and not (job.grouped and job.grouped.is_all_at_once):
                task.add(chunks.take())
        if rest := chunks.take():
            task.add(rest)

    def states() -> Iterator[tuple[int, _ShuffledState]]:
        for step, tallies in task.tallies.items():
            routes = job.routes(step)
            for (segment, name), tally in tallies.items():
                values, data = task.values.get(segment, ()), specs.combiners[name].encode(tally)
                route = routes[zlib.crc32(segment.encode()) % len(routes)]
                yield route, _ShuffledState(step, segment, values, name, data, tally.folds)
            for name, outline in (specs.outlines(tallies) if specs.by else {}).items():
                state = _ShuffledState(step, None, (), name, specs.combiners[name].encode(outline))
                yield from ((route, state) for route in routes)

    return _batches(states())


def _merge(job: _Job, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Run the second stage: merge the states, and return the outputs of each step and segment."""
    specs, values = job.specs, dict[str, Any]()
    outlines: dict[int, dict[str, Tally]] = defaultdict(dict)
    parts: dict[int, list[Tallies]] = defaultdict(list)
    seen: set[_ShuffledState] = set()
    cells: set[tuple[int, str]] = set()
    size = 0
    with in_task():
        contents = (content for batch in batches for content in batch["content"].to_pylist())
        for state, its_size in transfer.unpacked(contents):
            step, segment, own_values, name, data, folds = state
            if segment is not None:
                values[segment] = own_values
                tally = specs.combiners[name].decode(data)._replace(folds=folds)
                parts[step].append({(segment, name): tally})
                cells.add((step, segment))
                if job.step:  # Check this merger's share of the limit, allowing for uneven routes.
                    most = MAX_CELLS * min(1, 3 / job.mergers)
                    job.step.require_few(len(parts), len(cells) - len(parts), most)
                if (size := size + its_size + 1000) > 2 * transfer.BATCH_BYTES + 2000 * len(cells):
                    parts.update({step: [specs.merged(own)] for step, own in parts.items()})
                    size = 0
            elif state not in seen:
                seen.add(state)
                outline = specs.combiners[name].decode(data)
                outlines[step][name] = specs.merge(
                    name, [outline, outlines[step].get(name, outline)]
                )

    def results() -> Iterator[tuple[int, Any]]:
        for step in list(parts):
            with in_task():
                outputs = specs.outputs(specs.merged(parts.pop(step)), outlines[step])
            own = (segment for segment in outputs if (step, segment) in cells)
            yield from ((0, (step, segment, values[segment], outputs[segment])) for segment in own)

    return _batches(results())


def _batches(items: Iterable[tuple[int, Any]]) -> Iterator[pa.RecordBatch]:
    return transfer.packed(items, sender=task_context().partitionId())
