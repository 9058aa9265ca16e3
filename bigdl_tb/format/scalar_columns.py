"""The scalars of a buffer, as columns."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.format.decode import RunState, parse_events, tensor_array
from bigdl_tb.format.framing import Scan


class Columns(NamedTuple):
    code: NDArray[np.int32]  # an index into the decoder's `tags`
    step: NDArray[np.int64]
    value: NDArray[np.float64]
    wall_time: NDArray[np.float64]

    @classmethod
    def of(cls, rows: list[tuple[int, int, float, float]]) -> "Columns":
        table = np.array(rows, "i4,i8,f8,f8")
        return cls(*(np.ascontiguousarray(table[f"f{i}"]) for i in range(4)))

    @classmethod
    def join(cls, parts: list["Columns"]) -> "Columns":
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts else cls.of([])

    def select(self, rows: Any) -> "Columns":
        return Columns(*(column[rows] for column in self))


class ScalarDecoder:
    """Decodes one folder's events, in order."""

    def __init__(self, wanted: Collection[str] | None = None) -> None:
        self.tags: dict[str, int] = {}
        self._wanted = wanted
        self._state = RunState()

    def decode(self, data: bytes, found: Scan) -> tuple[Columns, int | None]:
        """The points that stand, and the step from which earlier buffers' are superseded."""
        rows: list[tuple[int, int, float, float]] = []
        resumed = None
        for event in parse_events(data, found):
            if self._state.resumes(event):
                rows = [row for row in rows if row[1] < event.step]
                resumed = event.step if resumed is None else min(resumed, event.step)
            for plugin, tag, value in self._state.values(event):
                if plugin == "scalars" and (self._wanted is None or tag in self._wanted):
                    code = self.tags.setdefault(tag, len(self.tags))
                    rows += [(code, event.step, x, event.wall_time) for x in _numbers(value)]
        return Columns.of(rows), resumed


def _numbers(value: Any) -> list[float]:
    if value.HasField("simple_value"):
        return [value.simple_value]
    try:
        return [float(tensor_array(value.tensor).item())]
    except (TypeError, ValueError, KeyError):
        return []  # metadata alone, or a tensor that is not one number
