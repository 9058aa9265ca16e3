"""The steps of one summary and tag, from pending to written to forgotten."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from bigdl_tb.format.histogram import Histogram
from bigdl_tb.format.records import HISTOGRAM
from bigdl_tb.run.combine import Part, Point, Stage, choose, reduce_parts
from bigdl_tb.run.progress import Progress

Span = tuple[int, int]  # the first and last step
Warned = set[tuple[str, str, str]]  # summary, tag and kind of warning


@dataclass(slots=True)
class _Cell:
    parts: list[Part] = field(default_factory=list)
    stage: Stage | None = None  # the latest that has logged here
    cost: int = 2  # memory, in units of about 200 bytes
    written: bytes | None = None


class Series:
    """Written steps are remembered for a while, since most late values change nothing."""

    def __init__(
        self, summary: str, tag: str, how: str, warn: Callable[[str], None], warned: Warned
    ) -> None:
        self.summary, self.tag, self.how = summary, tag, how
        self.pending: dict[int, _Cell] = {}
        self.pending_cost = self.remembered_cost = 0
        # Forgotten steps that may be wrong as written, and have to be read again.
        self.stale: Span | None = None
        self._remembered: dict[int, _Cell] = {}
        self._forget_order: deque[int] = deque()
        self._changed: set[int] = set()
        self._last_written: int | None = None
        self._last_forgotten: int | None = None
        self._slots = 0
        self._warn = warn
        self._warned = warned

    def add(self, step: int, part: Part) -> None:
        cost = 1 + (3 + len(part.value.buckets) // 16 if isinstance(part.value, Histogram) else 0)
        if self._last_written is None or step > self._last_written:
            if (cell := self.pending.get(step)) is None:
                cell = self.pending[step] = _Cell()
                self.pending_cost += cell.cost
            self.pending_cost += cost
        elif cell := self._remembered.get(step):
            self._changed.add(step)
            self.remembered_cost += cost
        elif self._last_forgotten is None or step > self._last_forgotten:
            self._remember(step, _Cell())
            self.add(step, part)
            return
        else:
            self._mark_stale(step, step)
            return
        cell.parts.append(part)
        cell.cost += cost
        if (stage := part.block.stage) and (cell.stage is None or stage > cell.stage):
            cell.stage = stage

    def reconsider(self, first: int, last: int, *, also_forgotten: bool) -> None:
        """A block that logged these steps has ended or been replaced, and may count otherwise."""
        if self._last_written is not None and first <= self._last_written:
            self._changed.update(step for step in self._remembered if first <= step <= last)
        if also_forgotten and self._last_forgotten is not None and first <= self._last_forgotten:
            self._mark_stale(first, min(last, self._last_forgotten))

    def last_ready(self, progress: Progress) -> int | None:
        """The end of the unbroken run of pending steps for which no more values are expected."""
        steps = sorted(self.pending)
        overtaken: list[bool] = []
        later: Stage | None = None
        for step in reversed(steps):
            stage = self.pending[step].stage
            overtaken.append(bool(stage and later and later > stage))
            later = max(later, stage) if later and stage else later or stage
        ready = None
        for step in steps:
            cell = self.pending[step]
            if not (overtaken.pop() or progress.all_passed(self.tag, step, cell.parts, cell.stage)):
                break
            ready = step
        return ready

    def settle(self, last: int, *, force: bool = False) -> list[Point]:
        """The points up to `last`. Steps without one stay pending, unless passed or forced."""
        steps = sorted(step for step in self.pending if step <= last)
        points = []
        for step in steps:
            if point := self._point(step, self.pending[step]):
                self.pending[step].written = point.encode()
                points.append(point)
                if point.slots < self._slots and not force:
                    text = f"it has {point.slots} slots, and the point before had {self._slots}"
                    self.warn_once(step, "fewer slots", text)
                self._slots = 0 if force else point.slots  # forced points lack slots anyway
        for step in steps:
            if force or (points and step <= points[-1].step):
                cell = self.pending.pop(step)
                self.pending_cost -= cell.cost
                self._remember(step, cell)
                self._last_written = step
        return points

    def preview(self) -> dict[int, Point | None]:
        """What settling and correcting everything now would add to the summary, or change."""
        pending = {step: self._point(step, cell, quiet=True) for step, cell in self.pending.items()}
        return {step: point for step, point in pending.items() if point} | self.corrections()

    def corrections(self) -> dict[int, Point | None]:
        """The remembered steps that are wrong as written."""
        found = {}
        for step in sorted(self._changed):
            point = self._point(step, self._remembered[step])
            if (point and point.encode()) != self._remembered[step].written:
                found[step] = point
        self._changed = set(found)
        return found

    def forget(self, keep_cost: int) -> None:
        while self.remembered_cost > keep_cost:
            step = self._forget_order.popleft()
            cell = self._remembered.pop(step)
            self.remembered_cost -= cell.cost
            if self._last_forgotten is None or step > self._last_forgotten:
                self._last_forgotten = step
            if step in self._changed:
                self._changed.remove(step)
                point = self._point(step, cell)
                if (point and point.encode()) != cell.written:
                    self._mark_stale(step, step)

    def warn_once(self, step: int, kind: str, text: str) -> None:
        if (self.summary, self.tag, kind) not in self._warned:
            self._warned.add((self.summary, self.tag, kind))
            self._warn(f"{self.summary} tag {self.tag!r} at step {step}: {text}")

    def _remember(self, step: int, cell: _Cell) -> None:
        if self.how == HISTOGRAM and cell.written:
            cell.cost += len(cell.written) // 200
        self._remembered[step] = cell
        self._forget_order.append(step)
        self.remembered_cost += cell.cost

    def _mark_stale(self, first: int, last: int) -> None:
        before = self.stale or (first, last)
        self.stale = min(first, before[0]), max(last, before[1])

    def _point(self, step: int, cell: _Cell, quiet: bool = False) -> Point | None:
        warn = (lambda kind, text: None) if quiet else partial(self.warn_once, step)
        standing = [part for part in cell.parts if not part.block.replaced_at(self.tag, step)]
        slots = choose(self.how, standing, warn)
        parts = [part for attempt in slots for part in attempt]
        value = reduce_parts(self.how, parts)
        if value is None:
            return None
        return Point(self.summary, self.tag, step, value, max(p.time for p in parts), len(slots))
