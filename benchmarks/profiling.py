"""`Distribution` of 20 columns of a million cached rows, beside Spark's `summary()`.

whylogs 1.6.4, the closer peer, cannot profile beside NumPy 2: it uses `np.unicode_`.
"""

import itertools
from collections.abc import Callable
from functools import partial

from pyspark.sql import SparkSession

import bigdl_tb
from benchmarks.evaluating import timed
from benchmarks.report import medians, ratio, seconds
from benchmarks.services import Services
from bigdl_tb import metrics

ROWS = 1_000_000
KINDS = [
    "randn({})",
    "exp(3 * randn({}))",
    "int(100 * rand({}))",
    "if(id % 10 = 0, null, 1e9 + randn({}))",
    "concat('category ', int(200 * rand({})))",
]
COLUMNS = [f"{KINDS[n % len(KINDS)].format(n)} as c{n}" for n in range(20)]


def run(services: Services) -> None:
    builder = SparkSession.builder.master("local[2]").config("spark.driver.memory", "4g")
    builder = builder.config("spark.ui.enabled", False)
    with (
        services.folder() as folder,
        builder.config("spark.ui.showConsoleProgress", False).getOrCreate() as spark,
        bigdl_tb.Run(folder, "a") as run,
    ):
        frame = spark.range(ROWS, numPartitions=4).selectExpr(*COLUMNS).cache()
        frame.count()
        specs, days = {c: metrics.Distribution(c) for c in frame.columns}, itertools.count()
        works: dict[str, Callable[[], object]] = {
            "Distribution, with distances": lambda: run.evaluate(frame, specs, next(days)),
            "df.summary()": lambda: frame.summary().collect(),
        }
        medians({name: partial(seconds, work) for name, work in works.items()}, 1)  # warms up
        ours, theirs = timed(works, 3).values()
    ratio("df.summary(), to Distribution", theirs / ours, least=2)
