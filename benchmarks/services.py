"""Scratch folders, and an HDFS that starts when it is first wanted."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import hdfs_native
import numpy as np

import bigdl_tb
from tests.cluster.hdfs import HdfsCluster


class Services(contextlib.ExitStack):
    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self._scratch = scratch
        self._numbers = itertools.count()

    @cached_property
    def hdfs(self) -> HdfsCluster:
        cluster = HdfsCluster(self._scratch / "hdfs", full_speed=True)
        # Or the NameNode's counters would be up to 10 s old.
        (cluster.conf_dir / "hadoop-metrics2.properties").write_text("*.periodMillis=200\n")
        self.enter_context(cluster)
        # A real cluster's JVMs are warm.
        with bigdl_tb.TrainSummary(cluster.uri, "warm-up") as summary:
            for step in range(800):
                summary.add_scalar("x", 1.0, step)
                summary.flush()
            steps = np.arange(8_000_000)
            summary.add_series("y", steps, steps)
        return cluster

    @contextlib.contextmanager
    def folder(self, on_hdfs: bool = False) -> Iterator[str]:
        name = f"/bench-{next(self._numbers)}"
        if on_hdfs:
            yield self.hdfs.uri + name
            hdfs_native.Client(self.hdfs.uri).delete(name, recursive=True)
        else:
            yield f"{self._scratch}{name}"
            shutil.rmtree(f"{self._scratch}{name}", ignore_errors=True)
