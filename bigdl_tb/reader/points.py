"""The points of one run that stand: those that no resume has superseded."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from bigdl_tb.format.columns import Columns
from bigdl_tb.format.decode import RunState, parse_events
from bigdl_tb.format.decoder import Decoder, Value
from bigdl_tb.reader.files import RunFiles


class Standing(NamedTuple):
    tags: list[str]
    scalars: Columns  # its codes index `tags`
    others: list[Value]


def standing(
    run: RunFiles, *, whole: bool = False, on_read: Callable[[], object] = lambda: None
) -> Standing:
    """Values of every kind, in file order. `on_read` is called after each buffer."""
    decoder = Decoder()
    parts: list[Columns] = []
    others: list[Value] = []
    for data, found in run.scans(whole=whole):
        columns, values, resumed = decoder.decode(data, found)
        if resumed is not None:
            parts = [part.select(part.step < resumed) for part in parts]
            others = [value for value in others if value.step < resumed]
        parts.append(columns)
        others += values
        on_read()
    return Standing(decoder.tags, Columns.join(parts), others)


def scalars_of(run: RunFiles, tags: Collection[str] | None) -> tuple[list[str], list[Columns]]:
    """The tags, and the points in file order."""
    decoder = Decoder({"scalars"}, tags)
    parts: list[Columns] = []
    for data, found in run.scans():
        columns, _, resumed = decoder.decode(data, found)
        if resumed is not None:
            parts = [part.select(part.step < resumed) for part in parts]
        if len(columns.step):
            parts.append(columns)
    return decoder.tags, parts


def values_of(run: RunFiles, from_step: int | None = None, *, whole: bool = True) -> list[Value]:
    """Values of every kind, in file order."""
    state = RunState()
    values: list[Value] = []
    for data, found in run.scans(whole=whole):
        for event in parse_events(data, found):
            if state.resumes(event):
                values = [value for value in values if value.step < event.step]
            for plugin, tag, proto in state.values(event):
                if from_step is None or event.step >= from_step:
                    values.append(Value(plugin, tag, event.step, event.wall_time, proto))
    return values
