"""Up to which step no more values are expected."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.format.curve import run_starts
from bigdl_tb.run.layout import SUMMARIES
from bigdl_tb.run.reduce.attempts import Attempt, Block, Progress, Slot
from bigdl_tb.run.reduce.rows import Rows

# A slot that is this much past a point, and has never logged its tag, is taken not to log it.
_SILENCE_SECONDS = 1.0


class Ready(NamedTuple):
    step: int
    # An overtaken step may still have values in a file that was read before the evidence was.
    overtaken: bool


def last_ready(rows: Rows, tag: str, slots: Mapping[Slot, Progress]) -> Ready | None:
    """The end of the first steps that a later stage has overtaken, or all `parts` passed."""
    blocks, index = rows.distinct_blocks()
    starts = run_starts(rows.steps)
    ends = np.append(starts[1:], len(index))
    orders = sorted({block.stage.order for block in blocks if block.stage})
    ranks = [bisect_left(orders, block.stage.order) if block.stage else -1 for block in blocks]
    stages = np.maximum.reduceat(np.array(ranks)[index], starts)
    overtaken = (stages >= 0) & (stages < np.maximum.accumulate(stages[::-1])[::-1])
    has_parts = np.logical_or.reduceat(np.array([bool(b.parts) for b in blocks])[index], starts)

    def passed(first: int, last: int) -> bool:
        span = slice(starts[first], ends[last])
        logging = [blocks[number] for number in np.flatnonzero(np.bincount(index[span])).tolist()]
        step, logged = int(rows.steps[starts[last]]), float(rows.times[span].max())
        return _all_passed(logging, slots, tag, step, logged)

    done = 0
    while True:
        first = done + _leading(overtaken[done:])
        candidates = range(first, first + _leading(has_parts[first:]))
        reached = first + bisect_left(candidates, True, key=lambda last: not passed(first, last))
        if reached == done:
            last = int(rows.steps[starts[done - 1]])
            return Ready(last, bool(overtaken[:done].any())) if done else None
        done = reached


class Rest(NamedTuple):
    """Of pending rows whose Spark tasks have all ended."""

    stages: set[int]
    waits_for_stages: bool  # not so for one group's own curve, while the other groups go on
    has_datasets: bool

    def is_over(self, running: set[int] | None) -> bool:
        return running is None or not self.waits_for_stages or running.isdisjoint(self.stages)


def rest_of(rows: Rows) -> Rest | None:
    blocks, _ = rows.distinct_blocks()
    if any(not b.stage or (b.state == "open" and not b.is_replaced) for b in blocks):
        return None
    first = blocks[0]
    is_named = first.summary not in SUMMARIES or first.slot[1] != first.partition
    is_group = is_named and not first.alone and len({block.slot for block in blocks}) == 1
    stages = {block.stage.order[1] for block in blocks if block.stage}
    return Rest(stages, not is_group, any(block.slot[0] for block in blocks))


def _leading(flags: NDArray[np.bool_]) -> int:
    return int(np.append(flags, False).argmin())


def _all_passed(
    blocks: list[Block], slots: Mapping[Slot, Progress], tag: str, step: int, logged: float
) -> bool:
    stage = max((block.stage.order for block in blocks if block.stage), default=None)
    latest: dict[Slot, tuple[Attempt, bool]] = {}
    for block in blocks:
        ending = block.attempt, block.state in ("ok", "closed")
        latest[block.slot] = max(ending, latest.get(block.slot, ending))

    def has_passed(slot: Progress) -> bool:
        reached = slot.steps.get(tag)
        if slot.failed or (stage and slot.stage and slot.stage < stage):
            return False
        if reached is not None:
            return reached > step or (reached == step and not slot.open_blocks)
        ended = not slot.open_blocks and stage and slot.stage
        return bool(ended) or slot.time > logged + _SILENCE_SECONDS

    for name, (_, ended) in latest.items():
        slot = slots.get(name)
        # A slot that was cut short does log this tag, so its retry's silence proves nothing.
        if slot is None or not (ended or tag in slot.steps) or not has_passed(slot):
            return False
    missing = max(0, max(block.parts or 0 for block in blocks) - len(latest))
    datasets = {dataset for dataset, _ in latest}
    others = (s for name, s in slots.items() if name not in latest and name[0] in datasets)
    return len(list(islice(filter(has_passed, others), missing))) == missing


def parts_needed(rows: Rows) -> dict[int, int]:
    """By step: how many slots its blocks have said that there are, in all their datasets."""
    blocks, index = rows.distinct_blocks()
    starts = run_starts(rows.steps)
    total = np.zeros(len(starts), np.int64)
    for dataset in {block.slot[0] for block in blocks if block.parts}:
        parts = [b.parts or 0 if b.slot[0] == dataset and b.counts else 0 for b in blocks]
        total += np.maximum.reduceat(np.array(parts)[index], starts)
    return dict(zip(rows.steps[starts].tolist(), total.tolist(), strict=True))


def slots_that_reached(slots: Mapping[Slot, Progress]) -> Callable[[int], int]:
    """Counts those that have logged any tag at a step, or after it."""
    ends = sorted(max(slot.steps.values()) for slot in slots.values() if slot.steps)
    return lambda step: len(ends) - bisect_left(ends, step)
