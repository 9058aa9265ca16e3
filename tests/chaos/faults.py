"""A seed's faults, and their delivery while a task block is open."""

import random
import time
from collections import Counter
from dataclasses import dataclass

import psutil

from tests.cluster.hdfs import DATANODES

KINDS = ("worker", "executor", "datanode", "namenode")
# A restarted NameNode stays in safe mode while a block's only replica is on the dead DataNode.
_LONGEST_DOWN_SECONDS = 20


@dataclass(frozen=True)
class Fault:
    kind: str
    step: int
    delay: float  # seconds after a block is seen open: about the length of one write
    datanode: int
    steps_down: int


def schedule(seed, count, steps):
    """One fault of each kind, then more on Spark's side. None is due in the last steps."""
    draw = random.Random(seed)
    kinds = [*KINDS, *draw.choices(["worker", "executor"], [4, 1], k=count - len(KINDS))]
    draw.shuffle(kinds)
    due = sorted(draw.choices(range(1, steps - 3), k=count))
    return [
        Fault(kind, step, draw.uniform(0, 0.03), draw.randrange(DATANODES), draw.randint(2, 10))
        for kind, step in zip(kinds, due, strict=True)
    ]


class Injector:
    """Never waits for a server, so that faults overlap and training cannot outrun them."""

    def __init__(self, faults, hdfs, application, ledger, is_training):
        self._waiting = list(faults)
        self._hdfs, self._application, self._ledger = hdfs, application, ledger
        self._is_training = is_training
        self._down = {}  # by DataNode: the step and the time at which it returns
        self.landed = Counter()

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
            time.sleep(fault.delay)
            if self._is_training() and self._strike(fault, worker):
                self.landed[fault.kind] += 1
                del self._waiting[0]

    def _strike(self, fault, worker):
        """Return whether it hit a live process."""
        if fault.kind == "datanode":
            until = time.monotonic() + _LONGEST_DOWN_SECONDS
            self._down[fault.datanode] = self._ledger.step + fault.steps_down, until
            return self._hdfs.kill_datanode(fault.datanode)
        if fault.kind == "namenode":
            hit = self._hdfs.kill_namenode()
            self._hdfs.start_namenode(wait=False)
            return hit
        self._ledger.in_block.discard(worker.pid)  # a dying process is not hit twice
        try:
            if fault.kind == "executor":
                return self._application.kill_executor_of(worker)
            worker.kill()
        except psutil.NoSuchProcess:
            return False
        return True
