"""What logging to HDFS adds to a Spark job of four tasks on two cores."""

import statistics
import time
from functools import partial

from pyspark import SparkConf, SparkContext

import bigdl_tb
from benchmarks.report import ratio, seconds, show
from benchmarks.services import Services


def plain(pause: float, _: object) -> None:
    time.sleep(pause)


def logged(run: bigdl_tb.Run, step: int, pause: float, _: object) -> None:
    with run.task() as log:
        time.sleep(pause)
        log.add_scalar("Loss", 0.5, step)


def run(services: Services) -> None:
    conf = SparkConf().setMaster("local[2]").setAppName("bench")
    conf.set("spark.ui.enabled", "false").set("spark.ui.showConsoleProgress", "false")
    with services.folder(on_hdfs=True) as folder, SparkContext(conf=conf) as spark:
        data = spark.parallelize(range(4), 4)

        def without(pause: float, jobs: int) -> float:
            return (
                seconds(lambda: [data.foreach(partial(plain, pause)) for _ in range(jobs)]) / jobs
            )

        def with_logging(name: str, pause: float, jobs: int) -> float:
            # The run is open during these jobs alone, so that its polling is charged to them.
            with bigdl_tb.Run(folder, name) as run:
                data.foreach(partial(logged, run, 0, 0))
                tasks = [partial(logged, run, step, pause) for step in range(1, jobs + 1)]
                return seconds(lambda: [data.foreach(task) for task in tasks]) / jobs

        without(0, 100)
        with_logging("warm-up", 0, 100)
        for name, pause, jobs, most in [("empty", 0, 40, 1.4), ("1-second", 1, 3, 1.03)]:
            turns = [
                (without(pause, jobs), with_logging(f"{name}/{n}", pause, jobs)) for n in range(5)
            ]
            before, after = map(statistics.median, zip(*turns, strict=True))
            show(f"job of four {name} tasks, without logging", before * 1000, "ms")
            show(f"job of four {name} tasks, logging to HDFS", after * 1000, "ms")
            ratio(f"job of four {name} tasks, with to without", after / before, most=most)
