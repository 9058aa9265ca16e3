"""What the workers logged and what was acknowledged, noted on local disk without bigdl_tb."""

import contextlib
import json
import os
from collections import Counter


class WitnessedRun:
    """Passes everything on to a `Run`, and notes each task block in `file`."""

    def __init__(self, run, file):
        self._run, self._file = run, str(file)

    def __getattr__(self, name):
        if name.startswith("_"):  # pickle asks before `_run` is set
            raise AttributeError(name)
        return getattr(self._run, name)

    @contextlib.contextmanager
    def task(self, summary="train", **options):
        with self._run.task(summary, **options) as log:
            block = _WitnessedLog(log, self._file, "" if summary == "train" else f"{summary}/")
            yield block
        _note(self._file, "acknowledged", block.scalars)


class _WitnessedLog:
    def __init__(self, log, file, prefix):
        self._log, self._file, self._prefix, self.scalars = log, file, prefix, []

    def add_scalar(self, tag, value, step, **options):
        self.scalars.append((self._prefix + tag, step, float(value)))
        _note(self._file, "offered", self.scalars[-1:])
        self._log.add_scalar(tag, value, step, **options)


def _note(file, what, scalars):
    # One appending write, so that neither another worker nor a kill can tear the line.
    with open(file, "ab", buffering=0) as out:
        out.write(f"{json.dumps([what, os.getpid(), scalars])}\n".encode())


class Ledger:
    """Follows that file. It counts scalars as (pid, tag, step, value)."""

    def __init__(self, file):
        self._file, self._offset = file, 0
        self.offered, self.acknowledged = Counter(), Counter()
        self.step = 0
        self.in_block = set()  # pids

    def refresh(self):
        with contextlib.suppress(FileNotFoundError), open(self._file, "rb") as lines:
            lines.seek(self._offset)
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                self._take(*json.loads(line))
        return self

    def _take(self, what, pid, scalars):
        getattr(self, what).update((pid, *scalar) for scalar in scalars)
        self.step = max([self.step, *(step for _, step, _ in scalars)])
        if what == "offered":
            self.in_block.add(pid)
        else:
            self.in_block.discard(pid)
