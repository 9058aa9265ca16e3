"""Each scalar tag's points with the spread of their slots, for a sample of the steps.

A step is kept whole or not at all, so every point is exact by the reducer's own rules.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from bigdl_tb.format.records import HISTOGRAM, Record
from bigdl_tb.run.combine import Block, Part, choose, reduce_parts

MAX_TAGS = 500
MAX_STEPS = 1_000  # of a tag
MAX_PARTS = 300_000  # in all; one for a slot's value at a step
_MAX_OPEN = 20_000


def _rank(step: int) -> float:
    """In [0, 1). By the golden ratio, the steps below any limit are spread evenly."""
    return step * 0x9E3779B97F4A7C15 % 2**64 / 2**64


@dataclass(slots=True)
class _Curve:
    how: str
    first: int
    last: int
    limit: float = 1.0  # the steps of lower rank are kept, and so are the first and the last
    size: int = 0
    steps: dict[int, list[Part]] = field(default_factory=dict)
    cached: dict[int, Any] = field(default_factory=dict)

    def add(self, step: int, part: Part) -> None:
        if not self.first <= step <= self.last:
            former = self.first if step < self.first else self.last
            self.first, self.last = min(self.first, step), max(self.last, step)
            self._drop_unless_kept(former)
        if self._keeps(step):
            self.steps.setdefault(step, []).append(part)
            self.cached.pop(step, None)
            self.size += 1
            while len(self.steps) > MAX_STEPS:
                self.thin()

    def thin(self) -> None:
        self.limit *= 0.75
        for step in list(self.steps):
            self._drop_unless_kept(step)

    def points(self) -> list[Any]:
        found = []
        for step, parts in sorted(self.steps.items()):
            point = self.cached.get(step) or self._point(step, parts)
            if step not in self.cached and all(part.block.state != "open" for part in parts):
                self.cached[step] = point
            if point:
                found.append(point)
        return found

    def _point(self, step: int, parts: list[Part]) -> Any:
        chosen = choose(self.how, parts, lambda *_: None)  # the driver has given the warnings
        slots = [(reduce_parts(self.how, each), each[0].block.slot) for each in chosen]
        if not (slots := [slot for slot in slots if slot[0] is not None]):
            return None
        value = reduce_parts(self.how, [part for each in chosen for part in each])
        numbers = [slot for slot in slots if not math.isnan(slot[0])] or slots
        low, high = (pick(numbers, key=lambda slot: slot[0]) for pick in (min, max))
        return str(step), value, low[0], high[0], len(slots), _label(*low[1]), _label(*high[1])

    def _keeps(self, step: int) -> bool:
        return step in (self.first, self.last) or _rank(step) <= self.limit

    def _drop_unless_kept(self, step: int) -> None:
        if not self._keeps(step):
            self.size -= len(self.steps.pop(step, ()))
            self.cached.pop(step, None)


class Curves:
    def __init__(self) -> None:
        self._curves: dict[tuple[str, str], _Curve] = {}
        self._open: dict[str, Block] = {}
        self._size = 0

    def add(self, record: Record) -> None:
        block = self._block(record)
        for tag, step, how, number, weight, value, time in record.values:
            curve = self._curves.get((record.summary, tag))
            if curve is None and how != HISTOGRAM and len(self._curves) < MAX_TAGS:
                curve = self._curves[record.summary, tag] = _Curve(how, step, step)
            if curve and curve.how == how:
                self._size -= curve.size
                curve.add(step, Part(block, number, weight, value, time))
                self._size += curve.size
        while self._size > MAX_PARTS:
            # The first and the last step stay, and so does 0, whose rank is 0.
            candidates = [curve for curve in self._curves.values() if len(curve.steps) > 3]
            if not candidates:
                break
            curve = max(candidates, key=lambda curve: curve.size)
            self._size -= curve.size
            curve.thin()
            self._size += curve.size

    def view(self, summary: str, tag: str) -> dict[str, Any]:
        """The curve that was asked for, or else the likeliest one."""
        names = sorted(self._curves)
        if not names:
            return {"tags": [], "curve": None}
        name = min(names, key=lambda n: (n[0] != summary, n[1] != tag, n[1].lower() != "loss"))
        curve = self._curves[name]
        about = {"summary": name[0], "tag": name[1], "reduce": curve.how}
        return {
            "tags": names,
            "curve": {**about, "sampled": curve.limit < 1, "points": curve.points()},
        }

    def _block(self, record: Record) -> Block:
        block = self._open.pop(record.block, None)
        if block is None:
            stage = None if record.stage is None else (record.attempt[0], record.stage)
            slot = record.dataset, record.share
            block = Block(slot, record.attempt, stage, record.partition, record.parts)
        block.state = record.state
        if record.state == "open":
            self._open[record.block] = block
            if len(self._open) > _MAX_OPEN:
                del self._open[next(iter(self._open))]
        return block


def _label(dataset: str | None, share: int | str) -> str:
    return (str(share) if dataset is None else f"{dataset}/{share}")[:100]
