"""Records in, points out. No I/O, no threads and no clock."""

from collections import defaultdict
from collections.abc import Callable

from bigdl_tb.format.checks import MAX_STEP, MIN_STEP
from bigdl_tb.format.records import Record
from bigdl_tb.run.combine import Block, Part, Point
from bigdl_tb.run.progress import Progress
from bigdl_tb.run.series import Series, Span

# In units of about 200 bytes: one for a slot's scalar at a step, and two for the step.
MAX_PENDING = 1_000_000
MAX_REMEMBERED = 200_000

Key = tuple[str, str]  # summary and tag


class Reducer:
    """Each block's records must arrive in order; blocks may interleave in any way."""

    def __init__(self, warn: Callable[[str], None], steps: Span = (MIN_STEP, MAX_STEP)) -> None:
        self.series: dict[Key, Series] = {}
        self.steps = steps  # values outside are ignored
        self.lost_records = False
        self._warn = warn
        self._open: dict[str, tuple[str, Block]] = {}
        self._progress: dict[str, Progress] = defaultdict(Progress)
        # For slots that have had an open block: the attempt that the slot depends on.
        self._standing: dict[object, tuple[float, int]] = {}

    @property
    def pending_cost(self) -> int:
        return sum(series.pending_cost for series in self.series.values())

    def unfinished(self) -> list[Block]:
        """The open blocks that no other attempt has replaced."""
        return [
            block
            for summary, block in self._open.values()
            if self._standing[summary, block.slot] == block.attempt
        ]

    def add(self, record: Record) -> None:
        block = self._block(record)
        self.lost_records |= record.serial != block.records or bool(record.health.get("dropped"))
        block.records = record.serial + 1
        if block.parts:
            self._progress[record.summary].add(block, record)
        first, last = self.steps
        for tag, step, how, number, weight, value, time in record.values:
            series = self.series.get((record.summary, tag))
            if series is None:
                series = Series(record.summary, tag, how, self._warn)
                self.series[record.summary, tag] = series
            if how != series.how:
                text = f"workers use the reduces {series.how!r} and {how!r}; the latter is ignored"
                series.warn_once(step, "reduce", text)
            elif first <= step <= last:
                series.add(step, Part(block, number, weight, value, time))
                if record.state == "open":
                    span = block.spans.setdefault(tag, [step, step])
                    span[:] = min(span[0], step), max(span[1], step)
        if record.state != "open":
            self._end(block, record)

    def ready(self) -> dict[Key, int]:
        """For each series, the last step that may settle, on the evidence so far."""
        found = {key: s.last_ready(self._progress[key[0]]) for key, s in self.series.items()}
        return {key: step for key, step in found.items() if step is not None}

    def settle(self, marks: dict[Key, int] | None = None) -> list[Point]:
        """Settle what `ready` gave before the last complete reading; with None, everything."""
        if marks is None:
            marks = dict.fromkeys(self.series, MAX_STEP)
        elif marks:
            marks = {key: min(marks[key], now) for key, now in self.ready().items() if key in marks}
        points = [point for key, last in marks.items() for point in self.series[key].settle(last)]
        self._forget()
        return sorted(points, key=lambda point: point.step)

    def shed(self) -> list[Point]:
        """Past the limit, settle the older half early. What that gets wrong is corrected later."""
        if self.pending_cost <= MAX_PENDING:
            return []
        points = []
        for series in self.series.values():
            if steps := sorted(series.pending):
                middle = steps[(len(steps) - 1) // 2]
                text = "too many steps are pending, so it is written early, and corrected at close"
                series.warn_once(middle, "limit", text)
                points += series.settle(middle, force=True)
        self._forget()
        return points

    def narrow(self) -> None:
        """Drop the later half of the pending steps, and ignore them from now on."""
        steps = sorted({step for series in self.series.values() for step in series.pending})
        self.steps = self.steps[0], steps[(len(steps) - 1) // 2]
        for series in self.series.values():
            for step in [step for step in series.pending if step > self.steps[1]]:
                series.pending_cost -= series.pending.pop(step).cost

    def _forget(self) -> None:
        total = sum(series.remembered_cost for series in self.series.values())
        if total > MAX_REMEMBERED:
            for series in self.series.values():
                series.forget(series.remembered_cost * MAX_REMEMBERED // total)

    def _block(self, record: Record) -> Block:
        if record.block in self._open:
            return self._open[record.block][1]
        stage = None if record.stage is None else (record.attempt[0], record.stage)
        slot = (record.dataset, record.share)
        block = Block(slot, record.attempt, stage, record.partition, record.parts)
        key = (record.summary, slot)
        if record.state == "open":
            self._open[record.block] = record.summary, block
            self._standing[key] = max(block.attempt, self._standing.get(key, (0, 0)))
        elif record.state == "ok" and self._standing.get(key, block.attempt) != block.attempt:
            self._standing[key] = block.attempt
        return block

    def _end(self, block: Block, record: Record) -> None:
        self._open.pop(record.block, None)
        counted, block.state = block.counts, record.state
        # A provisional block that ends well, and has no successor, stands as it stood.
        as_before = counted == block.counts and (
            not counted
            or (record.state == "ok" and self._progress[record.summary].is_latest(block))
        )
        for tag, (first, last) in block.spans.items():
            self.series[record.summary, tag].reconsider(first, last, also_forgotten=not as_before)
        block.spans.clear()
