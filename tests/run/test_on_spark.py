"""One point for each tag and step, equal to NumPy's, on real Spark."""

import math
import os
import threading
import time
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from pyspark import BarrierTaskContext, TaskContext
from pyspark.sql import functions as sql

import bigdl_tb as tb
from tests.support import curve, eventually, stored_events, stored_scalars

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SHARES = [np.random.default_rng(n).normal(3, 2, n) for n in (1, 0, 57, 12)]
ALL = np.concatenate(SHARES)


@pytest.fixture
def run(tmp_path):
    with tb.Run(tmp_path, "app") as run:
        yield run


@pytest.fixture
def shares(spark):
    return spark.sparkContext.parallelize(SHARES, len(SHARES))


@pytest.fixture
def rows(spark):
    return spark.sparkContext.parallelize(range(100), 4)


def log_share(log, share, step):
    values = share * step
    log.add_scalar("mean", values.mean() if len(values) else math.nan, step, weight=len(values))
    log.add_histogram("histogram", values, step)
    for value in values:
        for how in ("sum", "min", "max"):
            log.add_scalar(how, value, step, reduce=how)


def logged(run, step, share):
    with run.task() as log:
        log_share(log, share, step)


def counted(run, rows, step=1, **options):
    with run.task(**options) as log:
        for row in rows:
            log.add_scalar("rows", 1, step, reduce="sum")
            yield row


def assert_exact(run, steps):
    run.close()
    train = f"{run.path}/train"
    for how in ("mean", "sum", "min", "max"):
        expected = [(step, pytest.approx(getattr(np, how)(ALL * step), rel=2e-7)) for step in steps]
        assert stored_scalars(train, how) == expected
    found = [
        (e.step, v.histo) for e in stored_events(train) for v in e.summary.value if v.histo.num
    ]
    assert [step for step, _ in found] == list(steps)
    for step, histogram in found:
        values = ALL * step
        assert (histogram.min, histogram.max) == (values.min(), values.max())
        assert histogram.sum == pytest.approx(values.sum())
        below = [(values <= limit).sum() for limit in histogram.bucket_limit]
        assert np.cumsum(histogram.bucket).tolist() == below


def total(run, summary="train"):
    run.close()
    return curve(f"{run.path}/{summary}", "rows")


def test_uneven_and_empty_partitions_on_hdfs(shares, hdfs, hdfs_dir):
    with tb.Run(hdfs_dir, "app") as run:
        for step in (1, 2, 3):
            shares.foreach(partial(logged, run, step))
    assert_exact(run, (1, 2, 3))
    assert hdfs.open_files(hdfs_dir.removeprefix(hdfs.uri)) == []


def test_a_clock_that_steps_back_before_the_close_loses_no_point(shares, tmp_path, monkeypatch):
    # Python's clock is now an hour behind the time that Spark has noted for the stage's end.
    behind = mock.Mock(wraps=time, time=lambda: time.time() - 3600)
    monkeypatch.setattr("bigdl_tb.run.driver.poller.time", behind)
    monkeypatch.setattr("bigdl_tb.run.driver.poller._POLL_SECONDS", 3600)  # only `close` reads
    with tb.Run(tmp_path, "app") as run:
        shares.foreach(partial(logged, run, 1))
    assert_exact(run, (1,))


def test_each_worker_process_has_one_folder_and_one_file(shares, run, tmp_path):
    pids = {
        p
        for s in (1, 2)
        for p in shares.map(lambda x, s=s: logged(run, s, x) or os.getpid()).collect()
    }
    run.flush()  # so that the driver's verdicts, which have a folder too, are always there
    files = list(tmp_path.glob("app/executors/*/*"))
    owners = sorted(int(file.parent.name.split(".")[-1]) for file in files)
    assert owners == sorted([*pids, os.getpid()])


@pytest.mark.parametrize("when", ["inside", "after", "killed"])
def test_a_failed_attempt(shares, run, when):
    def task(share):
        context = TaskContext.get()
        doomed = context.partitionId() == 2 and context.attemptNumber() == 0
        with run.task() as log:
            log_share(log, share + 1000 * doomed, 1)
            if doomed and when == "inside":
                log_share(log, share, 1)
                raise RuntimeError
            if doomed and when == "killed":
                time.sleep(1.5)  # its partial sums are in storage by now
                os._exit(1)
        if doomed:
            raise RuntimeError

    shares.foreach(task)
    assert_exact(run, [1])
    assert max(value for _, value in stored_scalars(f"{run.path}/executors", "mean")) > 1000


def test_a_lineage_that_is_computed_again_at_every_step(shares, run):
    for step in (1, 2, 3):
        shares = shares.map(lambda share, step=step: logged(run, step, share) or share)
        shares.count()
        run.flush()
    assert_exact(run, (1, 2, 3))


@pytest.mark.parametrize("actions", ["take count", "count take", "take flush count"])
def test_take_and_count(rows, run, actions):
    data = rows.mapPartitions(partial(counted, run))
    for action in actions.split():
        {"take": partial(data.take, 3), "count": data.count, "flush": run.flush}[action]()
    assert total(run) == [(1, 100)]


def test_map_in_arrow(spark, run):
    def task(batches):
        for batch in batches:
            with run.task() as log:
                log.add_scalar("mean", batch["x"].to_numpy().mean(), 1, weight=len(batch))
            yield batch

    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 9)
    try:
        frame = spark.createDataFrame(pd.DataFrame({"x": ALL})).repartition(3)
        assert len(frame.mapInArrow(task, "x double").collect()) == len(ALL)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    run.close()
    assert curve(f"{run.path}/train", "mean") == [(1, pytest.approx(ALL.mean()))]


def test_a_pandas_udf_under_a_filter(spark, run):
    @sql.pandas_udf("long")
    def count(column: pd.Series) -> pd.Series:
        with run.task() as log:
            log.add_scalar("rows", len(column), 1, reduce="sum")
        return column

    frame = spark.range(100, numPartitions=4).select(count.asNondeterministic()("id").alias("x"))
    assert len(frame.filter("x >= 20").collect()) == 80
    assert total(run) == [(1, 100)]


def test_two_datasets_at_one_step(rows, run):
    for dataset in "ab":
        rows.mapPartitions(partial(counted, run, dataset=dataset)).count()
    assert total(run) == [(1, 200)]


def renumbered(spark, data, how):
    others = spark.sparkContext.parallelize([], 2 if how == "union" else 5)
    return data.coalesce(1) if how == "coalesce" else others.union(data)


@pytest.mark.parametrize("key", [lambda index: None, lambda index: index, lambda index: "same"])
@pytest.mark.parametrize("how", ["coalesce", "union", "wide union"])
def test_renumbered_partitions(spark, rows, run, how, key):
    data = rows.mapPartitionsWithIndex(lambda index, rows: counted(run, rows, key=key(index)))
    data.count()
    renumbered(spark, data, how).count()
    assert total(run) == [(1, 100)]


def test_a_slow_evaluation_beside_later_training_steps(rows, run, tmp_path):
    def evaluate(index, rows):
        while index == 3 and not (tmp_path / "go").exists():
            time.sleep(0.05)
        return counted(run, rows, summary="validation")

    thread = threading.Thread(target=rows.mapPartitionsWithIndex(evaluate).count)
    thread.start()
    for step in (1, 2, 3):
        rows.mapPartitions(partial(counted, run, step=step)).count()
    try:
        eventually(lambda: len(stored_scalars(f"{run.path}/train", "rows")) == 3)
        assert not (tmp_path / "app/validation").exists()
    finally:
        (tmp_path / "go").touch()
    thread.join()
    run.close()
    assert stored_scalars(f"{run.path}/validation", "rows") == [(1, 100)]


def test_points_appear_within_five_seconds_with_no_flush(rows, run):
    rows.mapPartitions(partial(counted, run)).count()
    rows.mapPartitions(partial(counted, run, summary="validation", parts=4)).count()
    for summary in ("train", "validation"):
        found = eventually(partial(stored_scalars, f"{run.path}/{summary}", "rows"), seconds=5)
        assert found == [(1, 100)]


def test_a_barrier_stage_is_live_while_its_tasks_run(spark, run):
    def task(_):
        rank = BarrierTaskContext.get().partitionId()
        with run.task() as log:
            for step in (1, 2, 3):
                log.add_scalar("Loss", step + rank, step)
            return [eventually(lambda: stored_scalars(f"{run.path}/train", "Loss")[1:])]

    seen = spark.sparkContext.parallelize([0, 1], 2).barrier().mapPartitions(task).collect()
    assert [points[0] for points in seen] == [(2, 2.5), (2, 2.5)]


def test_writing_to_the_summaries_on_a_worker_raises(rows, run):
    with pytest.raises(Exception, match="belongs to the driver"):
        rows.foreach(lambda row: run.train.add_scalar("x", row, 1))
