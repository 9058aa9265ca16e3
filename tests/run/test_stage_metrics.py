import time

import pytest
from pyspark import TaskContext

import bigdl_tb as tb
from bigdl_tb.run.driver import stage_metrics
from tests.recipes import run_recipe
from tests.support import curve


def test_the_recipe_shows_a_shuffle(spark, tmp_path):
    run_recipe("aggregation.md", "Spark's own figures", spark=spark, log_dir=tmp_path)
    written, read = (
        curve(tmp_path / "stages/spark", f"Spark/shuffle_{x}_bytes") for x in ("write", "read")
    )
    assert [step for step, _ in written] == [written[0][0], written[0][0] + 1]
    assert written[0][1] == read[1][1] > 0 == written[1][1] == read[0][1]


def test_a_slow_task_and_a_failed_one(spark, tmp_path):
    def work(share):
        task = TaskContext.get()
        if share == 0 and not task.attemptNumber():
            raise RuntimeError
        time.sleep(2 * (share == 1))
        return task.stageId()

    with tb.Run(tmp_path, "app", spark_metrics=True):
        [stage] = set(spark.sparkContext.parallelize(range(5), 5).map(work).collect())
    table = tb.read_scalars(tmp_path / "app/spark").to_pydict()
    figures = dict(zip(table["tag"], table["value"], strict=True))
    assert table["step"] == [stage] * 8
    assert table["wall_time"][0] == pytest.approx(time.time(), abs=60)
    assert figures["Spark/failed_tasks"] == 1
    assert figures["Spark/task_seconds_slowest"] >= 2
    assert figures["Spark/task_seconds_slowest"] > figures["Spark/task_seconds_median"]


def test_a_session_that_cannot_give_them_says_so_once(tmp_path, monkeypatch):
    monkeypatch.setattr(stage_metrics, "spark_context", lambda: None)
    with (
        pytest.warns(RuntimeWarning, match="cannot give Spark's stage metrics") as caught,
        tb.Run(tmp_path, "app", spark_metrics=True) as run,
    ):
        run.train.add_scalar("x", 1, 1)
    assert (len(caught), curve(tmp_path / "app/train", "x")) == (1, [(1, 1)])
