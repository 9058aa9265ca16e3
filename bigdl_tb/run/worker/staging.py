"""What a block has been given since its last record, and its grouping into columns."""

from collections import defaultdict
from itertools import pairwise
from time import time
from typing import Any, NamedTuple

import numpy as np

from bigdl_tb.format.curve import objects, run_starts
from bigdl_tb.format.events import value_event
from bigdl_tb.format.partials import Partials
from bigdl_tb.format.scalars import encode_columns
from bigdl_tb.metrics.basic import Reduce
from bigdl_tb.metrics.combiner import Combiner
from bigdl_tb.run.layout import executor_tag

FIELDS = 5  # of a scalar: its tag's code, value, step, weight and wall time


class Place(NamedTuple):
    tag: str
    combiner: str  # its key
    segment: str = ""


class Taken(NamedTuple):
    partials: list[Partials]
    events: bytes  # each value as it was logged, for the worker's own curves
    logged: int  # how many


class _State(NamedTuple):
    state: Any
    values: int
    time: float


class Staging:
    """Extending `scalars` is atomic, so that takes no lock. All else needs the block's."""

    def __init__(self, summary: str) -> None:
        self.scalars: list[Any] = []
        self.size = 0  # bytes, of all but the scalars
        self._summary = summary
        self._reduces: list[tuple[str, Reduce]] = []  # by code
        self._states: dict[Place, tuple[Combiner[Any], dict[int, list[_State]]]] = {}
        self._events: list[bytes] = []

    @property
    def is_empty(self) -> bool:
        return not self.scalars and not self._states

    def new_code(self, tag: str, reduce: Reduce) -> int:
        self._reduces.append((tag, reduce))
        return len(self._reduces) - 1

    def add(self, place: Place, combiner: Combiner[Any], step: int, state: Any, count: int) -> None:
        steps = self._states.setdefault(place, (combiner, defaultdict(list)))[1]
        steps[step].append(_State(state, count, time()))

    def show(self, value: bytes, step: int) -> None:
        self._events.append(value_event(value, step, time()))
        self.size += len(self._events[-1])

    def take(self) -> Taken:
        items = self.scalars[:]
        partials, events, count = self._group(items) if items else ([], b"", 0)
        partials += [_merged(place, *each) for place, each in self._states.items()]
        taken = Taken(partials, b"".join([events, *self._events]), count + len(self._events))
        # Only now, so that Ctrl-C in between loses nothing.
        del self.scalars[: len(items)]
        self._states, self._events, self.size = {}, [], 0
        return taken

    def _group(self, items: list[Any]) -> Taken:
        kinds: Any = np.intp, np.float64, np.int64, np.float64, np.float64
        codes, values, steps, weights, times = (
            np.fromiter(items[field::FIELDS], kind, len(items) // FIELDS)
            for field, kind in enumerate(kinds)
        )
        used, codes = np.unique(codes, return_inverse=True)
        reduces = [self._reduces[code] for code in used.tolist()]
        tags = [executor_tag(self._summary, tag) for tag, _ in reduces]
        weighs = weights > 0
        events = encode_columns(tags, codes[weighs], values[weighs], steps[weighs], times[weighs])

        order = np.lexsort((steps, codes))
        ends = codes[order].searchsorted(np.arange(len(used) + 1)).tolist()
        partials = []
        for (tag, reduce), (first, end) in zip(reduces, pairwise(ends), strict=True):
            rows = order[first:end]
            starts = run_starts(own_steps := steps[rows])
            counts = np.add.reduceat(weighs[rows], starts, dtype=np.int64)
            latest = np.maximum.reduceat(times[rows], starts)
            states = reduce.group(values[rows], weights[rows], starts)
            partials.append(Partials(tag, reduce.key, own_steps[starts], counts, latest, states))
        return Taken(partials, events, int(weighs.sum()))


def _merged(place: Place, combiner: Combiner[Any], by_step: dict[int, list[_State]]) -> Partials:
    steps = sorted(by_step)
    states, counts, times = zip(*(zip(*by_step[step], strict=True) for step in steps), strict=True)
    columns = np.array(steps), np.array(list(map(sum, counts))), np.array(list(map(max, times)))
    merged = [combiner.encode(combiner.merge(each)) for each in states]
    return Partials(place.tag, place.combiner, *columns, objects(merged), place.segment)
