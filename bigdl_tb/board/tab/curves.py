"""Each scalar tag's points with the spread of their slots, for a sample of the steps.

A step is kept whole or not at all, so every point is exact by the reducer's own rules.
"""

import contextlib
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.format.curve import run_starts
from bigdl_tb.format.partials import Partials
from bigdl_tb.format.records import Record
from bigdl_tb.metrics.basic import REDUCES, Reduce
from bigdl_tb.run.reduce.attempts import Block, Key, Slot, joined
from bigdl_tb.run.reduce.choice import choose
from bigdl_tb.run.reduce.reducer import accepted
from bigdl_tb.run.reduce.rows import Pile

MAX_TAGS = 500
MAX_STEPS = 1_000  # of a tag
MAX_PARTS = 300_000  # in all; one for a slot's value at a step


class _Curve:
    def __init__(self, tag: str, reduce: Reduce, span: tuple[int, int]) -> None:
        self.tag, self.reduce, self.span = tag, reduce, span
        self.limit = 1.0  # the steps of lower rank are kept, and so are the first and the last
        self.size = 0  # rows
        self.steps = 0  # as last counted
        self.counted_at = 0  # rows, then
        self._pile = Pile()

    def add(self, values: Partials, block: Block) -> None:
        self.span = joined(self.span, values.span)
        if self.limit < 1:
            values = values.select(self._keeps(values.steps))
        if len(values.steps):
            self._pile.add(values, block, 0)
            self.size += len(values.steps)
            if self.size > 2 * self.counted_at + MAX_STEPS:
                self.thin(1.0)

    def thin(self, factor: float) -> None:
        rows = self._pile.rows()
        self.limit *= factor
        while True:
            rows = rows.select(self._keeps(rows.steps))
            if len(starts := run_starts(rows.steps)) <= MAX_STEPS:
                break
            self.limit *= 0.75
        self._pile, self.steps = Pile(rows), len(starts)
        self.size = self.counted_at = len(rows.steps)

    def points(self) -> list[Any]:
        self.thin(1.0)
        rows, by_slot = choose(self._pile.rows(), self.tag, self.reduce)  # the driver has warned
        if not (filled := rows.counts > 0).any():
            return []
        slots = np.arange(len(by_slot)).repeat(np.diff(by_slot, append=len(filled)))
        rows = rows.select(filled)
        starts, by_slot = run_starts(rows.steps), run_starts(slots[filled])
        merged = (self.reduce.merge_groups(rows.states, each) for each in (starts, by_slot))
        values, spread = map(self.reduce.numbers, merged)
        found = []
        ends = pairwise([*by_slot.searchsorted(starts).tolist(), len(by_slot)])
        for step, value, (first, end) in zip(
            rows.steps[starts], values.tolist(), ends, strict=True
        ):
            own = spread[first:end]
            picks = [0, 0] if np.isnan(own).all() else [np.nanargmin(own), np.nanargmax(own)]
            labels = [_label(rows.blocks[by_slot[first + pick]].slot) for pick in picks]
            found.append((str(step), value, *own[np.array(picks)].tolist(), len(own), *labels))
        return found

    def _keeps(self, steps: NDArray[np.int64]) -> NDArray[np.bool_]:
        # By the golden ratio, the steps below any rank are spread evenly.
        ranks = steps.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64
        return (ranks <= self.limit) | (steps == self.span[0]) | (steps == self.span[1])


class Curves:
    def __init__(self) -> None:
        self._curves: dict[Key, _Curve] = {}
        self._size = 0

    def add(self, record: Record, block: Block) -> None:
        for values in record.values:
            key = record.summary, values.name
            curve = self._curves.get(key)
            if curve is None and values.combiner in REDUCES and len(self._curves) < MAX_TAGS:
                curve = _Curve(values.tag, REDUCES[values.combiner], values.span)
            if curve:
                with contextlib.suppress(ValueError):  # the driver warns of it
                    before = curve.size
                    curve.add(accepted(values, curve.reduce), block)
                    self._curves[key], self._size = curve, self._size + curve.size - before
        if self._size > MAX_PARTS:
            self._thin()

    def view(self, summary: str, tag: str) -> dict[str, Any]:
        """The curve that was asked for, or else the likeliest one."""
        names = sorted(self._curves)
        if not names:
            return {"tags": [], "curve": None}
        name = min(names, key=lambda n: (n[0] != summary, n[1] != tag, n[1].lower() != "loss"))
        curve = self._curves[name]
        about = {"summary": name[0], "tag": name[1], "reduce": curve.reduce.name}
        points = curve.points()
        self._size = sum(each.size for each in self._curves.values())
        return {"tags": names, "curve": {**about, "sampled": curve.limit < 1, "points": points}}

    def _thin(self) -> None:
        # The first and the last step stay, and so does 0, whose rank is 0.
        candidates = [c for c in self._curves.values() if c.steps > 3 or c.size > 2 * c.counted_at]
        if candidates:
            curve = max(candidates, key=lambda curve: curve.size)
            self._size -= curve.size
            curve.thin(0.75 if curve.steps > 3 else 1.0)
            self._size += curve.size


def _label(slot: Slot) -> str:
    dataset, share = slot
    return (str(share) if dataset is None else f"{dataset}/{share}")[:100]
