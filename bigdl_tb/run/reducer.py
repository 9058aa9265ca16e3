"""Records in, points out. No I/O, no threads and no clock."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable

from bigdl_tb.format.checks import MAX_STEP, MIN_STEP
from bigdl_tb.format.records import Record
from bigdl_tb.run.combine import Block, Part, Point, Slot, Stage
from bigdl_tb.run.progress import Progress
from bigdl_tb.run.retries import Retries
from bigdl_tb.run.series import Series, Span, Warned

# In units of about 200 bytes: one for a slot's scalar at a step, and two for the step.
MAX_PENDING = 1_000_000
MAX_REMEMBERED = 200_000
_MAX_KNOWN_SLOTS = 50_000  # past it, a killed block may be warned of although it was replaced

Key = tuple[str, str]  # summary and tag
_Ended = tuple[Stage, tuple[float, int]]  # a stage, and the attempt that did its part in it


class Reducer:
    """Each block's records must arrive in order; blocks may interleave in any way."""

    def __init__(
        self,
        warn: Callable[[str], None],
        steps: Span = (MIN_STEP, MAX_STEP),
        warned: Warned | None = None,
    ) -> None:
        self.series: dict[Key, Series] = {}
        self.steps = steps  # values outside are ignored
        self.lost_records = False
        self.warned: Warned = set() if warned is None else warned
        self._warn = warn
        self._warned_of_limit = False
        self._open: dict[str, tuple[str, Block]] = {}
        self._progress: dict[str, Progress] = defaultdict(Progress)
        self._retries = Retries()
        # By summary and slot: the latest attempt, and the latest stage in which one ended well.
        self._known: OrderedDict[tuple[str, Slot], tuple[tuple[float, int], _Ended | None]]
        self._known = OrderedDict()

    @property
    def pending_cost(self) -> int:
        return sum(series.pending_cost for series in self.series.values())

    def unfinished(self) -> list[Block]:
        """The open blocks that no other attempt has replaced."""
        found = []
        for summary, block in self._open.values():
            latest, ended = self._known.get((summary, block.slot), (block.attempt, None))
            lost_the_race = ended and ended[0] == block.stage and ended[1] != block.attempt
            if latest == block.attempt and not lost_the_race:
                found.append(block)
        return found

    def add(self, record: Record) -> None:
        block = self._block(record)
        self.lost_records |= record.serial != block.records or bool(record.health.get("dropped"))
        block.records = record.serial + 1
        self._note_attempt(block, record)
        if block.parts:
            self._progress[record.summary].add(block, record)
            for killed, tag in self._retries.add(block, record):
                if span := killed.spans.get(tag):
                    start = max(span[0], killed.replaced_from[tag])
                    if start <= span[1]:
                        replaced = self.series[record.summary, tag]
                        replaced.reconsider(start, span[1], also_forgotten=True)
        first, last = self.steps
        for tag, step, how, number, weight, value, time in record.values:
            series = self.series.get((record.summary, tag))
            if series is None:
                series = Series(record.summary, tag, how, self._warn, self.warned)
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
        points = []
        if self.pending_cost > MAX_PENDING:
            if not self._warned_of_limit:
                self._warned_of_limit = True
                waiting = sum(len(series.pending) for series in self.series.values())
                self._warn(
                    f"{waiting:,} points are waiting for their steps to settle, which is over "
                    "the driver's limit. The older ones are written early, and may be wrong or "
                    "missing until the run is closed. To avoid this, pass parts= to run.task(), "
                    "or call run.flush() between jobs"
                )
            for series in self.series.values():
                if steps := sorted(series.pending):
                    points += series.settle(steps[(len(steps) - 1) // 2], force=True)
        self._forget()  # also under the limit, since late values make written steps grow
        return sorted(points, key=lambda point: point.step)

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
        if record.state == "open":
            self._open[record.block] = record.summary, block
        return block

    def _note_attempt(self, block: Block, record: Record) -> None:
        key = record.summary, block.slot
        latest, ended = self._known.pop(key, (block.attempt, None))
        if record.state == "ok" and block.stage and (not ended or ended[0] <= block.stage):
            ended = block.stage, block.attempt
        self._known[key] = max(latest, block.attempt), ended
        if len(self._known) > _MAX_KNOWN_SLOTS:
            self._known.popitem(last=False)

    def _end(self, block: Block, record: Record) -> None:
        self._open.pop(record.block, None)
        counted, block.state = block.counts, record.state
        # A provisional block that ends well stands as it stood, unless it was left out.
        as_before = counted == block.counts and (
            not counted or (record.state == "ok" and not block.taken_for_killed)
        )
        for tag, (first, last) in block.spans.items():
            self.series[record.summary, tag].reconsider(first, last, also_forgotten=not as_before)
        block.spans.clear()
