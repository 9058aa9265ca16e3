"""A seed's faults, and their delivery while a task block is open."""

import random
import time
from collections import Counter
from dataclasses import dataclass

import psutil

from tests.cluster.hdfs import DATANODES

KINDS = ("worker", "executor", "datanode", "namenode")
# Each pair strikes within one write. "return" is a killed DataNode's coming back.
PAIRS = (
    ("datanode", "worker"),
    ("return", "worker"),
    ("namenode", "worker"),
    ("datanode", "executor"),
    ("datanode", "namenode"),
)
# A restarted NameNode stays in safe mode while a block's only replica is on the dead DataNode.
_LONGEST_DOWN_SECONDS = 20


@dataclass(frozen=True)
class Fault:
    kinds: tuple[str, ...]
    step: int
    delay: float  # seconds before each strike, once a block is seen open: about one write
    datanode: int
    steps_down: int


def schedule(seed, count, steps):
    """One fault of each kind, then pairs and more on Spark's side. None is due at the very end."""
    draw = random.Random(seed)
    strikes = [(kind,) for kind in KINDS]
    while sum(kind in KINDS for strike in strikes for kind in strike) < count:
        strikes += draw.choices([("worker",), ("executor",), *PAIRS], [48, 1, 4, 4, 1, 1, 1])
    draw.shuffle(strikes)
    due = sorted(draw.choices(range(1, steps - 3), k=len(strikes)))
    return [
        Fault(kinds, step, draw.uniform(0, 0.03), draw.randrange(DATANODES), draw.randint(2, 10))
        for kinds, step in zip(strikes, due, strict=True)
    ]


class Injector:
    """Never waits for a server, so that faults overlap and training cannot outrun them."""

    def __init__(self, faults, hdfs, application, ledger, is_training):
        self._waiting = list(faults)
        self._hdfs, self._application, self._ledger = hdfs, application, ledger
        self._is_training = is_training
        self._down = {}  # by DataNode: the step and the time at which it returns
        self.landed = Counter()
        self.pairs = 0

    def tick(self):
        step = self._ledger.refresh().step
        for index, (last_step, until) in list(self._down.items()):
            if step >= last_step or time.monotonic() > until:
                self._hdfs.start_datanode(index, wait=False)
                del self._down[index]
        if not (self._waiting and self._waiting[0].step <= step):
            return
        fault = self._waiting[0]
        workers = filter(None, map(self._application.worker, sorted(self._ledger.in_block)))
        if worker := next(workers, None):
            hits = []
            for kind in fault.kinds:
                time.sleep(fault.delay)
                if self._is_training() and self._strike(kind, fault, worker):
                    hits.append(kind)
            self.landed.update(kind for kind in hits if kind in KINDS)
            self.pairs += len(hits) == 2
            if hits:
                del self._waiting[0]

    def _bring_back(self):
        down, self._down = self._down, {}
        for index in down:
            self._hdfs.start_datanode(index, wait=False)
        return bool(down)

    def _strike(self, kind, fault, worker):
        """Return whether it hit a live process."""
        if kind == "return":
            return self._bring_back()
        if kind == "datanode":
            self._bring_back()  # it takes seconds to start, so two are then away
            until = time.monotonic() + _LONGEST_DOWN_SECONDS
            self._down[fault.datanode] = self._ledger.step + fault.steps_down, until
            return self._hdfs.kill_datanode(fault.datanode)
        if kind == "namenode":
            hit = self._hdfs.kill_namenode()
            self._hdfs.start_namenode(wait=False)
            return hit
        self._ledger.in_block.discard(worker.pid)  # a dying process is not hit twice
        try:
            if kind == "executor":
                return self._application.kill_executor_of(worker)
            worker.kill()
        except psutil.NoSuchProcess:
            return False
        return True
