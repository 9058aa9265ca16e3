"""The summaries of a folder, from its manifests and its executors' logs alone."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bigdl_tb.format.checks import MAX_STEP, MIN_STEP
from bigdl_tb.format.records import Record
from bigdl_tb.reader.cursor import damage_warning
from bigdl_tb.reader.files import RunFiles, entry_at
from bigdl_tb.reader.points import values_of
from bigdl_tb.run.combine import Point, Slot
from bigdl_tb.run.logs.executor_logs import ExecutorLogs
from bigdl_tb.run.manifest import HEARTBEAT_SECONDS, Manifest, load_manifests
from bigdl_tb.run.rewrite import recompute, rewrite
from bigdl_tb.run.spec import SUMMARIES
from bigdl_tb.storage.location import Location

_Key = tuple[str, int]  # tag and step
_Points = dict[_Key, Point | None]
_Warn = Callable[[str], None]


class Outcome(NamedTuple):
    points: int  # that the executors' logs give
    written_from: int | None


def looks_live(manifest: Manifest) -> bool:
    return not manifest.closed and time.time() - manifest.seen < 3 * HEARTBEAT_SECONDS


def rebuild(
    folder: Location, warn: _Warn, on_record: Callable[[], object] = lambda: None
) -> dict[str, Outcome]:
    """Bring `train` and `validation` up to date. If they are, nothing is written."""
    manifests = load_manifests(folder) if entry_at(folder).is_dir else []
    if not manifests:
        raise ValueError(
            f"{folder} is not the folder of a Run, since it has no runs/*.json: "
            "give <log_dir>/<app_name>"
        )
    if any(map(looks_live, manifests)):
        warn(f"the run in {folder} may still be live; if it is, run this again when it has ended")

    summaries = {name: _Summary(folder / name) for name in SUMMARIES}
    faults: set[str] = set()
    for index, manifest in enumerate(manifests):
        logs = _Logs(folder / "executors", manifest, faults, on_record)
        points: dict[str, _Points] = defaultdict(dict)
        for name, tag, step, point in recompute(logs.open, manifest.id, (MIN_STEP, MAX_STEP), warn):
            points[name][tag, step] = point
        since = min(later.started for later in manifests[index:])
        for name, summary in summaries.items():
            summary.resume(manifest, points[name], since)
            summary.add(logs, points[name])
    for fault in sorted(faults):
        warn(fault)
    if faults:
        warn("the executors' logs are incomplete: stored points are kept, and new ones may be off")
    return {name: summary.write(warn, bool(faults)) for name, summary in summaries.items()}


class _Logs:
    """One run's records, and what they say about how far its slots came."""

    def __init__(
        self, top: Location, manifest: Manifest, faults: set[str], on_record: Callable[[], object]
    ) -> None:
        self.manifest = manifest
        self._top, self._faults, self._on_record = top, faults, on_record
        self._parts: dict[tuple[str, int], dict[str | None, int]] = defaultdict(dict)  # by dataset
        self._reached: dict[str, dict[Slot, int]] = defaultdict(dict)

    def open(self) -> ExecutorLogs:
        note, faults = self._note, self._faults

        class Noting(ExecutorLogs):
            def poll(self, *, everything: bool = False) -> Iterator[tuple[str, Record]]:
                for name, record in super().poll(everything=everything):
                    note(record)
                    yield name, record

        return Noting(
            self._top,
            faults.add,
            since=self.manifest.started,
            on_damage=lambda *where: faults.add(str(damage_warning(*where))),
        )

    def parts(self, point: Point) -> int:
        return sum(self._parts.get((point.summary, point.step), {}).values())

    def half_done(self, point: Point) -> bool:
        """Slots that merely do not log this tag, as when only rank 0 does, are not missing."""
        parts, reached = self.parts(point), self._reached[point.summary].values()
        return point.slots < parts and sum(step >= point.step for step in reached) < parts

    def _note(self, record: Record) -> None:
        self._on_record()
        if record.run == self.manifest.id and record.parts and record.state != "failed":
            reached, slot = self._reached[record.summary], (record.dataset, record.share)
            for _, step, *_ in record.values:
                self._parts[record.summary, step][record.dataset] = record.parts
                reached[slot] = max(step, reached.get(slot, step))


class _Summary:
    """What one summary should hold, as the runs are added in order."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._points: dict[_Key, tuple[Point | None, _Logs]] = {}
        self._superseded: set[tuple[str, int, float]] = set()  # tag, step and wall time
        self._resumes: list[tuple[int, float]] = []  # a step, and when later runs had begun

    def resume(self, manifest: Manifest, points: _Points, since: float) -> None:
        step = manifest.resumes.get(self._folder.name)
        if not manifest.closed:  # the driver may have died before it stored this
            standing = sorted(key for key, (point, _) in self._points.items() if point)
            last = {tag: at for tag, at in standing if step is None or at < step}
            again = [at for (tag, at), p in points.items() if p and at <= last.get(tag, at - 1)]
            step = min(again, default=step)
        if step is not None:
            self._resumes.append((step, since))
            for key in [key for key in self._points if key[1] >= step]:
                if point := self._points.pop(key)[0]:
                    self._superseded.add((*key, point.wall_time))

    def add(self, logs: _Logs, points: _Points) -> None:
        for key, point in points.items():
            if point or key not in self._points:
                self._points[key] = point, logs

    def write(self, warn: _Warn, damaged: bool) -> Outcome:
        stored = self._stored()
        changes: _Points = {}
        for key, times in list(stored.items()):
            if all(self._is_superseded(key, each) for each in times):
                changes[key] = None
                del stored[key]
        half_done: dict[int, str] = {}
        for key, (point, logs) in self._points.items():
            if point and logs.half_done(point):
                half_done[point.step] = f"{point.slots} of {logs.parts(point)} parts"
            if times := stored.get(key, []):
                # The driver may have seen logs that are gone now. Then only news beats its point.
                doubtful = logs.manifest.closed or (point and point.slots < logs.parts(point))
                news = point and point.wall_time > max(times)
                if damaged or (doubtful and len(times) == 1 and not news):
                    continue
            changes[key] = point
        if half_done:
            first, more = min(half_done), len(half_done) - 1
            warn(
                f"{self._folder.name} step {first} is half done: the logs have {half_done[first]}"
                + (f". So are {more:,} more, up to step {max(half_done)}" if more else "")
            )
        count = sum(point is not None for point, _ in self._points.values())
        return Outcome(count, rewrite(self._folder, changes))

    def _is_superseded(self, key: _Key, wall_time: float) -> bool:
        """For a resume that never reached the summary. The time tells whose point this is."""
        point = self._points.get(key, (None,))[0]
        if point and point.wall_time == wall_time:
            return False
        return (*key, wall_time) in self._superseded or any(
            key[1] >= step and wall_time < since for step, since in self._resumes
        )

    def _stored(self) -> dict[_Key, list[float]]:
        """The wall times of the points that stand."""
        stored = defaultdict(list)
        for value in values_of(RunFiles.of(self._folder)):
            stored[value.tag, value.step].append(value.wall_time)
        return stored
