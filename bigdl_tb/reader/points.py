"""The points of one run that stand: those that no resume has superseded."""

from collections.abc import Collection
from typing import Any, NamedTuple

from bigdl_tb.format.decode import RunState, parse_events
from bigdl_tb.format.scalar_columns import Columns, ScalarDecoder
from bigdl_tb.reader.files import RunFiles


class Value(NamedTuple):
    plugin: str
    tag: str
    step: int
    wall_time: float
    proto: Any  # a Summary.Value


def scalars_of(run: RunFiles, tags: Collection[str] | None) -> tuple[list[str], list[Columns]]:
    """The tags, and the points in file order."""
    decoder = ScalarDecoder(tags)
    parts: list[Columns] = []
    for data, found in run.scans():
        columns, resumed = decoder.decode(data, found)
        if resumed is not None:
            parts = [part.select(part.step < resumed) for part in parts]
        if len(columns.step):
            parts.append(columns)
    return list(decoder.tags), parts


def values_of(run: RunFiles, from_step: int | None = None) -> list[Value]:
    """Values of every kind, in file order."""
    state = RunState()
    values: list[Value] = []
    for data, found in run.scans():
        for event in parse_events(data, found):
            if state.resumes(event):
                values = [value for value in values if value.step < event.step]
            for plugin, tag, proto in state.values(event):
                if from_step is None or event.step >= from_step:
                    values.append(Value(plugin, tag, event.step, event.wall_time, proto))
    return values
