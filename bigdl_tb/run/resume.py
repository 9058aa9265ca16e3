"""Keeping one curve when a run logs steps that an earlier run in its folder has logged."""

import threading
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.format.decode import parse_events
from bigdl_tb.format.events import resume_events
from bigdl_tb.format.framing import frame, scan
from bigdl_tb.reader.files import RunFiles
from bigdl_tb.reader.points import values_of
from bigdl_tb.writer.engine import Engine

# A tag that first appears after this much has been logged no longer causes a resume.
_MAX_JOURNAL_BYTES = 8 << 20


class Resumer:
    """The way into one summary of a run. It resumes where a tag starts at or below its old end.

    A resume supersedes all tags, this run's own points included. So those are kept, to be written
    again, for as long as some earlier tag has not come up.
    """

    def __init__(self, engine: Engine, step: int | None, warn: Callable[[str], None]) -> None:
        self.engine = engine
        self.step = step  # the lowest that was resumed from
        self.watching = True
        self._step_given = step is not None
        self._warn = warn
        self._lock = threading.RLock()
        self._earlier: dict[str, NDArray[np.int64]] | None = None  # steps, by tag
        self._first_steps: dict[str, int] = {}
        self._journal = bytearray()
        if step is not None:
            engine.put(resume_events(step), 2)

    def learn(self, run_id: str) -> None:
        """Read what earlier runs have left."""
        if self._earlier is not None:
            return
        run = RunFiles.of(self.engine.folder)
        run.files[:] = [entry for entry in run.files if not entry.name.endswith(run_id)]
        steps = defaultdict(list)
        for value in values_of(run, whole=False):
            steps[value.tag].append(value.step)
        with self._lock:
            if self.watching:
                self._earlier = {tag: np.array(each) for tag, each in steps.items()}
                for tag, step in sorted(self._first_steps.items(), key=lambda item: item[1]):
                    self._check(tag, step)
                self._stop_if_done()

    def put(self, tag: str, first_step: int, records: bytes, count: int) -> None:
        if not self.watching:
            self.engine.put(records, count)
            return
        with self._lock:
            if tag not in self._first_steps:
                self._first_steps[tag] = first_step
                self._check(tag, first_step)
            self.engine.put(records, count)
            self._journal += records
            self._stop_if_done()

    def _check(self, tag: str, step: int) -> None:
        if not self._earlier or tag not in self._earlier:
            return
        steps = self._earlier.pop(tag)
        standing = steps if self.step is None else steps[steps < self.step]
        if not (standing >= step).any():
            return
        if self._step_given:
            self._warn(
                f"{self.engine.folder} has {tag!r} at step {step}, below resume_step={self.step}, "
                "so its earlier points there stand beside the new ones"
            )
            return
        self.step = step
        journal = bytes(self._journal)
        again = [
            frame(e.SerializeToString())
            for e in parse_events(journal, scan(journal))
            if e.step >= step
        ]
        self.engine.put(resume_events(step) + b"".join(again), 2 + len(again))
        self._warn(
            f"{self.engine.folder} already has {tag!r} up to step {standing.max()}, so this run "
            f"resumes from step {step} and supersedes the earlier points. Pass resume_step= to "
            "say so, or another app_name to keep both"
        )

    def _stop_if_done(self) -> None:
        if self._earlier == {} or len(self._journal) > _MAX_JOURNAL_BYTES:
            self.watching = False
            self._earlier, self._journal = {}, bytearray()
