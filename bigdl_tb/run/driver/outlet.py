"""The one way into a summary of a live run, for the driver's points and the workers' alike."""

import threading
from collections.abc import Callable, Iterable
from time import time

from bigdl_tb.format.checks import MIN_STEP
from bigdl_tb.format.events import resume_events
from bigdl_tb.format.scalars import encode_scalar
from bigdl_tb.reader.files import RunFiles
from bigdl_tb.run.driver.resume import Resumer
from bigdl_tb.run.layout import SUMMARIES
from bigdl_tb.run.reduce.attempts import Span, joined, overlap
from bigdl_tb.run.reduce.series import Series, Settled
from bigdl_tb.run.repair.rewrite import Curves, edit_between, read_curves
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.writer.engine import Engine
from bigdl_tb.writer.fan_out import FanOut, addressed
from bigdl_tb.writer.patience import Patience

# A larger correction gets a file of its own, lest a kill cut its one write short on a local disk.
_IN_PLACE_BYTES = 256 << 10


class Outlet:
    def __init__(
        self, name: str, spec: RunSpec, engine: Engine, warn: Callable[[str], None]
    ) -> None:
        self.name, self.folder, self.engine = name, spec.folder / name, engine
        self.resumer = Resumer(self.folder, warn)
        self.touched = False  # since the driver last looked
        self._id = spec.id
        self._below = "" if engine.folder == self.folder else name
        self._lock = threading.RLock()
        self._highest = MIN_STEP - 1
        self._owes_resume = False
        self._drops: list[tuple[str, Span, float]] = []  # a tag's points from before a time
        # By tag: the steps that each side has logged, and those that both may have.
        self._own: dict[str, Span] = {}
        self._reduced: dict[str, tuple[Span, Series]] = {}
        self._clashes: dict[str, Span] = {}

    def learn(self, on_read: Callable[[], object]) -> None:
        """Read what earlier runs have left."""
        run = RunFiles.of(self.folder)
        run.files[:] = [entry for entry in run.files if not entry.name.endswith(self._id)]
        earlier = read_curves(run, on_read, whole=False)
        with self._lock:
            if self.resumer.learn(earlier):
                self._owes_resume = self.touched = True

    def resume(self, step: int) -> None:
        with self._lock:
            self.resumer.resume(step)
            self._put(resume_events(step), 2)

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        with self._lock:
            self._note_own(tag, (step, step), step)
            if self._below:
                self._put(encode_scalar(tag, value, step, time()), 1)
            else:
                self.engine.add_scalar(tag, value, step, time())

    def put_own(self, tag: str, steps: Span, first: int | None, events: bytes, count: int) -> None:
        """`first` is the step that tells whether this run starts again, if any does."""
        with self._lock:
            self._note_own(tag, steps, first)
            self._put(events, count)

    def drop_own(self, prefixes: tuple[str, ...], steps: Span) -> None:
        """Have the driver's points so far taken away, at these steps of the tags that start so."""
        with self._lock:
            for tag, own in self._own.items():
                if tag.startswith(prefixes) and overlap(own, steps):
                    self._drops.append((tag, steps, time()))
                    self.touched = True

    def put_settled(self, settled: Settled) -> None:
        with self._lock:
            self.note_settled(settled)
            for tag, curve in settled.curves.items():
                self._put(curve.events(tag), len(curve.steps))

    def note_settled(self, settled: Settled, *, may_clash: bool = True) -> None:
        series = settled.series
        with self._lock:
            for tag, curve in settled.curves.items():
                steps = int(curve.steps[0]), int(curve.steps[-1])
                self._reduced[tag] = joined(self._reduced.get(tag, (None,))[0], steps), series
                first = steps[0] if series.combiner.marks_progress else None
                self._note(tag, steps, first, self._own.get(tag) if may_clash else None)

    def take_clashes(self) -> list[tuple[Series, Span]]:
        """Where the driver and the workers may both have a point."""
        with self._lock:
            clashes, self._clashes = self._clashes, {}
            return [(self._reduced[tag][1], steps) for tag, steps in clashes.items()]

    def has_own(self, tag: str, step: int) -> bool:
        """Whether the driver may have logged this point."""
        return overlap(self._own.get(tag), (step, step)) is not None

    @property
    def owes_rewrite(self) -> bool:
        return self._owes_resume or bool(self._drops)

    def rewrite(
        self, change: Callable[[RunFiles, Curves], Curves], on_read: Callable[[], object]
    ) -> None:
        """Make the summary hold what `change` makes of its points. Logging goes on meanwhile."""
        step, drops = self.resumer.step, self._drops[:]
        with self.engine.paused() as pause:
            run = RunFiles.of(self.folder)
            stored = read_curves(run, on_read)
            wanted = change(run, dict(stored))
            if self._owes_resume:
                wanted = self.resumer.without_superseded(wanted)
            for tag, (first, last), before in drops:
                if curve := wanted.get(tag):
                    gone = (curve.steps >= first) & (curve.steps <= last) & (curve.times < before)
                    wanted[tag] = curve.select(~gone)
            edit = edit_between(stored, wanted)
            on_read()
            if edit and len(edit.events) > _IN_PLACE_BYTES:
                pause.new_file(self._below)
                edit.store(run, f".{self._id}")
            else:
                if run.files and not run.files[-1].name.endswith(self._id):
                    pause.new_file(self._below)  # or the other's file would come after ours
                if edit:
                    pause.put_first(self._addressed(edit.events), edit.points + 2)
        with self._lock:
            self._owes_resume &= step != self.resumer.step
            del self._drops[: len(drops)]

    def _note_own(self, tag: str, steps: Span, first: int | None) -> None:
        self._own[tag] = joined(self._own.get(tag), steps)
        self._note(tag, steps, first, self._reduced.get(tag, (None,))[0])

    def _note(self, tag: str, steps: Span, first: int | None, others: Span | None) -> None:
        if first is not None and self.resumer.sees(tag, first):
            # A resume supersedes all tags, this run's own points included.
            if self._highest < first:
                self._put(resume_events(first), 2)
            else:
                self._owes_resume = True
        if others and (both := overlap(others, steps)):
            self._clashes[tag] = joined(self._clashes.get(tag), both)
        self._highest, self.touched = max(self._highest, steps[1]), True

    def _put(self, events: bytes, count: int) -> None:
        self.engine.put(self._addressed(events), count)

    def _addressed(self, events: bytes) -> bytes:
        return addressed(self._below, events) if self._below else events


class Outlets(dict[str, Outlet]):
    """By name, each made on first use. All but `train` and `validation` share one writer."""

    def __init__(
        self,
        spec: RunSpec,
        patience: Patience,
        resume_step: int | None,
        warn: Callable[[str], None],
    ) -> None:
        self._spec, self._resume_step, self._warn = spec, resume_step, warn
        self._lock = threading.Lock()
        common = patience, spec.flush_millis
        suffix = f".{spec.id}"
        self._own = {name: Engine(spec.folder / name, *common, suffix=suffix) for name in SUMMARIES}
        self._shared = Engine(spec.folder, *common, suffix=suffix, make_sink=FanOut)
        self.engines = [*self._own.values(), self._shared]
        for engine in self.engines:
            engine.start()  # now, since no thread can start during exit
        self.open(SUMMARIES)

    def open(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self:
                self.__missing__(name)

    def __missing__(self, name: str) -> Outlet:
        with self._lock:
            if name not in self:
                outlet = Outlet(name, self._spec, self._own.get(name, self._shared), self._warn)
                # Other summaries, such as a search's trials, have steps of their own.
                if self._resume_step is not None and name.partition("/")[0] in SUMMARIES:
                    outlet.resume(self._resume_step)
                self[name] = outlet
            return self[name]

    def all(self) -> list[Outlet]:
        with self._lock:
            return list(self.values())

    def resumes(self) -> dict[str, int]:
        return {o.name: o.resumer.step for o in self.all() if o.resumer.step is not None}
