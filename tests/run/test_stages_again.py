"""Stages that real Spark runs again."""

import fcntl
import random
from pathlib import Path

import pytest
from pyspark import BarrierTaskContext, TaskContext

import bigdl_tb as tb
from tests.board.test_tab import loaded, open_tab
from tests.run.support import live
from tests.support import curve


@pytest.mark.slow
@pytest.mark.parametrize("flush", [False, True])
@pytest.mark.parametrize("job", ["same", "next"])
def test_one_dealing_of_the_rows_counts(spark, tmp_path, cli, recwarn, job, flush):
    context = spark.sparkContext
    shuffles, dealt = context.getConf().get("spark.local.dir"), tmp_path / "dealt"
    dealt.mkdir()

    def count(rows):
        task, rows = TaskContext.get(), list(rows)
        with run.task() as log:
            for _ in rows:
                log.add_scalar("Rows", 1, 1, reduce="sum")
        (dealt / f"{task.partitionId()} {len(rows)} {task.taskAttemptId()}").touch()
        return rows

    def lose_the_files(rows=()):
        rows = list(rows)
        # The other task waits too. If it ended, the third could start and read before the loss.
        with (tmp_path / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (tmp_path / "lost").exists():
                (tmp_path / "lost").touch()
                for file in Path(shuffles).glob("blockmgr-*/*/shuffle_*"):
                    file.unlink(missing_ok=True)
        return rows

    with tb.Run(tmp_path, "app") as run:
        rows = context.parallelize(range(200), 2)
        rows = rows.map(lambda row: (random.SystemRandom().randrange(4), row)).partitionBy(4, int)
        rows = rows.mapPartitions(count).partitionBy(3, int)
        if job == "same":
            rows = rows.mapPartitions(lose_the_files)
        rows.count()  # Spark's own count mixes the two dealings
        if flush:
            run.flush()
        if job == "next":
            lose_the_files()
            assert rows.count() == 200
        assert live(run.train, "Rows") == [(1, 200)]
    attempts = [file.name.split() for file in dealt.iterdir()]
    assert len(attempts) >= 8
    assert len({(partition, size) for partition, size, _ in attempts}) > 4
    assert curve(f"{run.path}/train", "Rows") == [(1, 200)]
    assert "written" not in cli("aggregate", run.path).stdout
    assert loaded(open_tab(tmp_path)[1])["curve"]["points"][0][:2] == ["1", 200]


def test_the_tab_knows_a_barrier_retry(spark, tmp_path):
    def task(_):
        context, first = BarrierTaskContext.get(), not (tmp_path / "failed").exists()
        with run.task() as log:
            log.add_scalar("Loss", 100 if first else context.partitionId(), 1)
        context.barrier()
        if first:
            (tmp_path / "failed").touch()
            raise RuntimeError("on purpose")
        yield context.attemptNumber()

    with tb.Run(tmp_path, "app") as run:
        stage = spark.sparkContext.parallelize([0, 1], 2).barrier().mapPartitions(task)
        assert stage.repartition(1).collect() == [0, 0]  # Spark's own number does not tell
    found = loaded(open_tab(tmp_path)[1])
    retries = [(attempt[5], attempt[6]) for attempt in found["attempts"]]
    assert sorted(retries) == [("0", 0), ("0", 1), ("1", 0), ("1", 1)]
    assert curve(f"{run.path}/train", "Loss") == [(1, 0.5)]
