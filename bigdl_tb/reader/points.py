"""The points of one run that stand: those that no resume has superseded."""

from collections.abc import Collection

from bigdl_tb.format.columns import Columns
from bigdl_tb.format.decode import RunState, parse_events
from bigdl_tb.format.decoder import Decoder, Value
from bigdl_tb.reader.files import RunFiles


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
