"""What must hold after a run, judged from a local copy with TensorBoard's own readers."""

from collections import Counter
from posixpath import dirname

import numpy as np
from hdfs_native import Client

from tests.support import curve, stored_events

SUMMARIES = ("train", "validation")


def check_executors(folder, ledger):
    """A process stores each scalar at least as often as acknowledged, at most as offered."""
    stored, copies = Counter(), Counter()
    for worker in (folder / "executors").glob("*"):
        pid = int(worker.name.rpartition(".")[2])
        for event in stored_events(worker):
            for value in event.summary.value:
                copies[pid, event.SerializeToString()] += 1  # wall times tell retries apart
                if value.HasField("simple_value"):
                    stored[pid, value.tag, event.step, value.simple_value] += 1
    found = {
        "acknowledged and lost": _as_stored(ledger.acknowledged) - stored,
        "stored more often than logged": stored - _as_stored(ledger.offered),
        "stored twice": [(pid, event[:60]) for (pid, event), n in copies.items() if n > 1],
    }
    return [f"{len(bad)} {what}, as {next(iter(bad))}" for what, bad in found.items() if bad]


def _as_stored(scalars):
    return Counter((*key, float(np.float32(value))) for *key, value in scalars.elements())


def summaries(folder):
    """Return {(summary, tag): [(step, value), ...]}, as TensorBoard's Python loader shows them."""
    tags = {}
    for name in SUMMARIES:
        tags[name] = {v.tag for event in stored_events(folder / name) for v in event.summary.value}
    return {(name, tag): curve(folder / name, tag) for name in tags for tag in tags[name]}


def check_summaries(found, expected):
    problems = []
    for key in sorted(found.keys() | expected.keys()):
        ours, theirs = found.get(key, []), expected.get(key, [])
        steps, wanted = [step for step, _ in ours], [step for step, _ in theirs]
        if steps != wanted:
            problems.append(f"{'/'.join(key)} has the steps {steps}, not {wanted}")
        elif key != ("train", "Throughput") and ours != theirs:  # a speed differs from run to run
            wrong = [a[0] for a, b in zip(ours, theirs, strict=True) if a != b]
            problems.append(f"{'/'.join(key)} differs from the fault-free run's at steps {wrong}")
    return problems


def check_reference(found, reference):
    """The fault-free run must itself be right, or two empty runs would be equal."""
    problems = []
    for key, wanted in reference.items():
        points = found.get(key, [])
        if [step for step, _ in points] != list(wanted) or not np.allclose(
            [value for _, value in points], list(wanted.values()), rtol=1e-6, atol=0
        ):
            problems.append(f"{'/'.join(key)} differs from the one-process reference")
    return problems


def hidden_copies(hdfs, uri):
    listing = Client(hdfs.uri).list_status(uri.removeprefix(hdfs.uri), recursive=True)
    return [status.path for status in listing if status.path.endswith(".next")]


def check_left_behind(hdfs, copies):
    """close() removes killed workers' copies, but for a worker with one that HDFS cannot recover.

    A recovery takes a heartbeat or two of a second each, if a DataNode with the block is up.
    """
    stuck = {dirname(copy) for copy in copies if hdfs.seconds_asked_to_recover(copy) > 4}
    return [f"{copy} was left behind" for copy in copies if dirname(copy) not in stuck]
