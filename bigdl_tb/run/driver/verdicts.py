"""Asking Spark what became of each stage that has logged, and storing that verdict with the logs.

The reducer needs the verdict to know whether a pass covered all the data. See
docs/concepts/exactness.md.
"""

import logging
import math
import os
import re
import time
from collections.abc import Iterator
from typing import Any

from bigdl_tb.format.records import Record, encode_record
from bigdl_tb.format.uses import StageOutcome, Use, Verdict
from bigdl_tb.run import backchannel
from bigdl_tb.run.driver import plans
from bigdl_tb.run.driver.run_log import RunLog
from bigdl_tb.run.driver.spark_monitor import SparkMonitor
from bigdl_tb.run.driver.status_store import (
    MAX_EVENT_DELAY_SECONDS,
    Json,
    Snapshot,
    StatusStore,
    seconds_of,
)
from bigdl_tb.run.layout import EXECUTORS, worker_folder
from bigdl_tb.run.reduce import gaps
from bigdl_tb.run.reduce.passes import Pass
from bigdl_tb.run.spec import RunSpec

# These are matched in the call stack that started a stage, since they leave no limit in a plan.
_STOPS_EARLY = re.compile(r"PythonRDD\$\.runJob|\.rdd\.RDD\.(take|first|isEmpty)\(")
_TAKES_PARTITIONS = re.compile(r"toLocalIterator|Dataset\.tail")
# These are matched in the picture of a stage's RDDs, which Spark writes in Graphviz's language.
_CACHED = re.compile(r"\[(\d+)\] \[Cached\]")
_RENUMBERING = re.compile(r"(?:Union|Coalesced|Cartesian)RDD \[(\d+)\]")
_REPEATING = re.compile(r"(?:Union|Cartesian|ZippedPartitions)RDD\d? \[")
_OPERATORS = re.compile(r'^\s*label="(.*)";\n\s*(\d+) \[', re.MULTILINE)

_log = logging.getLogger("bigdl_tb")


class Judge:
    """Makes and stores the verdicts. Only the poller's thread may use it."""

    def __init__(self, spec: RunSpec, log: RunLog, spark: SparkMonitor) -> None:
        # By stage: the records that workers had not stored when their tasks ended.
        self.late_records = backchannel.listen(spec.id)
        self._spec, self._log, self._spark = spec, log, spark
        self._folder = (
            f"{EXECUTORS}/{worker_folder(spec.started, f'driver-{spec.id}', os.getpid())}"
        )
        self._unstored: dict[tuple[Any, str], Record] = {}  # by stage and use
        self._ended: dict[tuple[float, int], float] = {}  # stages not yet judged, and since when
        self.needs_another_reading = False  # a stage may have ended while the logs were read

    def verdicts(self, passes: list[Pass], read_from: float) -> list[Record]:
        """Return verdicts for the passes whose stage had ended by the time `read_from`.

        Call this after each reading of the logs, with the time at which it began: those stages'
        records have then been read. A stage that an earlier call saw to have ended is judged
        whatever its time, since the clock may have been set back. The verdicts are stored first,
        so that `aggregate` reaches the same points. Raises OSError.
        """
        self.needs_another_reading = False
        new = [
            pass_
            for pass_ in passes
            if pass_.use and (pass_.stage, pass_.use.id) not in self._unstored
        ]
        for pass_, verdict in self._ask(new, read_from) if new else ():
            assert pass_.use
            now, late = time.time(), tuple(sorted(self.late_records.get(pass_.stage, ())))
            record = Record(
                self._spec.id, os.urandom(8).hex(), "", 0, (pass_.stage[0], 0), now, now, "ok"
            )
            record.stage, record.use = pass_.stage[1], Use(pass_.use.id, pass_.use.kind)
            record.verdict = verdict._replace(owed=late)
            self._unstored[pass_.stage, pass_.use.id] = record
            self._log.put_in_folder(self._folder, encode_record(record))
        if self._unstored:
            self._log.wait_for_folders()
        records, self._unstored = list(self._unstored.values()), {}
        return records

    def _ask(self, passes: list[Pass], read_from: float) -> Iterator[tuple[Pass, Verdict]]:
        try:
            snapshot = self._spark.snapshot_of_stages({pass_.stage[1] for pass_ in passes})
        except Exception as error:  # py4j's, from a Spark that differs or that is stopping
            _log.debug("no verdicts: %r", error)
            snapshot = None
        ended_before = set(self._ended)
        for pass_ in passes:
            try:
                verdict = self._judge(
                    snapshot, pass_, math.inf if pass_.stage in ended_before else read_from
                )
            except Exception as error:
                _log.debug("no verdict on stage %s: %r", pass_.stage[1], error)
                verdict = Verdict("unseen")
            if verdict:
                self._ended.pop(pass_.stage, None)
                yield pass_, verdict

    def _judge(self, snapshot: Snapshot | None, pass_: Pass, read_from: float) -> Verdict | None:
        context_started, stage = pass_.stage
        if snapshot is None or abs(snapshot.store.context_started - context_started) > 1e-3:
            return Verdict("unseen")  # its SparkContext has stopped
        if stage not in snapshot.ended_stages:
            return None
        since = self._ended.setdefault(pass_.stage, time.monotonic())
        # Whether no more of the stage's events are on their way to the status store.
        is_current = snapshot.is_drained or time.monotonic() - since > MAX_EVENT_DELAY_SECONDS
        attempts = snapshot.attempts(stage)
        if not attempts or attempts[-1]["status"] not in ("COMPLETE", "FAILED"):
            return Verdict("unseen") if is_current else None
        if seconds_of(attempts[-1]["completionTime"]) > read_from:
            self.needs_another_reading = True
            return None
        return _verdict(snapshot.store, attempts, pass_)


def _verdict(store: StatusStore, attempts: list[Json], pass_: Pass) -> Verdict | None:
    """Return the verdict on a pass whose stage has ended, or None if its action may go on."""
    assert pass_.use
    picture = store.picture(pass_.stage[1])
    verdict = _of_stage(attempts, pass_.use, picture)
    plan, has_ended, has_failed = (
        plans.Plan([]) if pass_.execution is None else store.plan(pass_.execution)
    )
    if plans.has_limit(plan) and not has_ended:
        return None  # the action may run further partitions in another job
    use, calls = pass_.use, plans.calls_of(pass_.use.function, plan) if pass_.use.function else {}
    nodes = [node for call_nodes in calls.values() for node in call_nodes]
    if nodes:
        verdict = verdict._replace(is_shared=all(map(plans.is_cached, nodes)))
    elif "Scan ExistingRDD" in picture:
        nodes = [node for node in plan if node.name.startswith("Scan ExistingRDD")]
    if verdict.is_shared and calls:
        verdict = verdict._replace(
            partitions=store.cached_partitions(max(map(int, _CACHED.findall(picture)), default=-1))
        )
    if use.kind not in ("rdd", "source"):
        verdict = (
            plans.with_calls(verdict, use, calls) if calls else _without_plan(verdict, use, picture)
        )
    if not _only_fills_a_cache(attempts[0]["rddIds"], picture):
        verdict = plans.under_limits(verdict, nodes, has_failed=has_failed)
    has_all = verdict.tasks == verdict.partitions and not verdict.is_renumbered
    return verdict._replace(outcome="whole") if verdict.outcome == "piece" and has_all else verdict


def _only_fills_a_cache(rdds: list[int], picture: str) -> bool:
    """Return whether this is the stage in which adaptive execution fills a DataFrame's cache.

    It fills all of the cache, even under a limit. Such a stage ends one RDD after the cached one,
    while a stage that reads rows from the cache has several more.
    """
    cached = list(map(int, _CACHED.findall(picture)))
    return bool(cached) and sum(rdd > max(cached) for rdd in rdds) <= 1


def _outcome(attempts: list[Json], use: Use, picture: str) -> StageOutcome:
    first = attempts[0]
    if attempts[-1]["status"] != "COMPLETE":
        return "failed"
    if any(attempt["shuffleWriteBytes"] for attempt in attempts):  # Spark runs all of such a stage
        return "whole"
    if _STOPS_EARLY.search(first["details"]):
        return "look"
    lacks_some = first["numTasks"] < use.partitions and not _RENUMBERING.search(picture)
    return "piece" if lacks_some or _TAKES_PARTITIONS.search(first["details"]) else "whole"


def _of_stage(attempts: list[Json], use: Use, picture: str) -> Verdict:
    cached = list(map(int, _CACHED.findall(picture)))
    return Verdict(
        _outcome(attempts, use, picture),
        rdd=max(attempts[0]["rddIds"]),
        tasks=attempts[0]["numTasks"],
        is_shared=bool(cached),
        is_renumbered=bool(cached)
        and any(int(n) > min(cached) for n in _RENUMBERING.findall(picture)),
    )


def _without_plan(verdict: Verdict, use: Use, picture: str) -> Verdict:
    """Refine a verdict from the stage's picture alone, where no plan shows the function's calls.

    That is the case after `df.rdd`, in `foreachBatch`, and for a use that is unknown.
    """
    python = [rdd for name, rdd in _OPERATORS.findall(picture) if plans.PYTHON_NODE.search(name)]
    may_be_twice = len(python) != 1 or "CartesianRDD" in picture
    if (
        may_be_twice
        and _REPEATING.search(picture)
        and not (verdict.is_shared and not verdict.is_renumbered)
    ):
        verdict = verdict._replace(trouble=gaps.USED_TWICE)
    if use.kind in ("udf", "unknown"):
        lineage = min(python, key=int, default=verdict.rdd)
        verdict = verdict._replace(calls=(f"rdd {lineage}",), is_guessed=True)
    return verdict._replace(copies=0) if use.may_repeat and len(python) > 1 else verdict
