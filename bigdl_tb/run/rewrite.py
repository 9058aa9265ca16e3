"""Computing points again from the workers' logs, and putting them into a summary."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from bigdl_tb.format.events import file_header, resume_events, value_event
from bigdl_tb.format.names import next_name
from bigdl_tb.reader.files import RunFiles
from bigdl_tb.reader.points import values_of
from bigdl_tb.run import reducer as limits
from bigdl_tb.run.combine import Point
from bigdl_tb.run.logs.executor_logs import ExecutorLogs
from bigdl_tb.run.reducer import Reducer
from bigdl_tb.run.series import Span, Warned
from bigdl_tb.storage.location import Location

# By tag and step. None takes a point away.
Changes = Mapping[tuple[str, int], Point | None]


class _Row(NamedTuple):
    step: int
    tag: str
    value: bytes
    wall_time: float


def recompute(
    open_logs: Callable[[], ExecutorLogs],
    run_id: str,
    steps: Span,
    warn: Callable[[str], None],
    warned: Warned | None = None,
) -> Iterator[tuple[str, str, int, Point | None]]:
    """Each summary, tag and step that the run's workers logged, with its point.

    Memory is bounded: what does not fit is left to another pass over the logs.
    """
    first, last = steps
    warned = set() if warned is None else warned
    while first <= last:
        reducer = Reducer(warn, (first, last), warned)
        for count, (_, record) in enumerate(open_logs().poll(everything=True)):
            if record.run == run_id:
                reducer.add(record)
            if not count % 16 and reducer.pending_cost > limits.MAX_PENDING:
                reducer.narrow()
        for (summary, tag), series in reducer.series.items():
            points: dict[int, Point | None] = dict.fromkeys(series.pending)
            points |= {point.step: point for point in series.settle(last)}
            yield from ((summary, tag, step, point) for step, point in points.items())
        first = reducer.steps[1] + 1


def rewrite(folder: Location, changes: Changes) -> int | None:
    """Write a summary again from its first wrong step, which is returned. Other points are kept.

    The new file appears whole or not at all, so that a crash cannot lose the driver's own points.
    """
    if not changes:
        return None
    run = RunFiles.of(folder)
    kept: list[_Row] = []
    replaced: list[_Row] = []
    takes_away = any(point is None for point in changes.values())
    for value in values_of(run, from_step=None if takes_away else min(s for _, s in changes)):
        row = _Row(value.step, value.tag, value.proto.SerializeToString(), value.wall_time)
        (replaced if (value.tag, value.step) in changes else kept).append(row)
    right = [_Row(p.step, p.tag, p.encode(), p.wall_time) for p in changes.values() if p]
    before, after = (Counter(row[:3] for row in rows) for rows in (replaced, right))
    if before == after:
        return None
    start = min(step for step, _, _ in (before - after) + (after - before))
    # TensorBoard's Rust loader drops a point only when its tag is logged at or before its step.
    gone = {row[:2] for row in replaced} - {row[:2] for row in right}
    first_gone = {tag: step for step, tag in sorted(gone, reverse=True)}
    leading = sorted(
        row[:2] for row in kept + right if row.step < first_gone.get(row.tag, row.step)
    )
    start = min([start, *{tag: step for step, tag in leading}.values()])
    rows = sorted((row for row in kept + right if row.step >= start), key=lambda row: row.step)
    events = b"".join(value_event(row.value, row.step, row.wall_time) for row in rows)
    file = folder / next_name(entry.name for entry in run.files)
    folder.store.put(file.path, [file_header(), resume_events(start), events])
    return start
