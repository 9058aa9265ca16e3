"""A job whose driver has a ticket, and whose executors have a token file and no ticket."""

import json
import os
import sys

from pyspark import SparkConf, SparkContext, cloudpickle

import bigdl_tb


def main(log_dir, token_file, pickle_file):
    conf = SparkConf().setMaster("local-cluster[2,1,1024]").setAppName("secure")
    conf.setAll(
        [
            ("spark.files", token_file),
            ("spark.executorEnv.HADOOP_TOKEN_FILE_LOCATION", os.path.basename(token_file)),
            # These executors would inherit the driver's environment, as none on a cluster does.
            ("spark.executorEnv.KRB5CCNAME", "FILE:no-ticket"),
            ("spark.executorEnv.HADOOP_CONF_DIR", "no-settings"),
            ("spark.ui.enabled", "false"),
        ]
    )
    with SparkContext(conf=conf) as spark, bigdl_tb.Run(log_dir, on_error="raise") as run:

        def task(rows):
            rows = list(rows)
            with run.task() as log:
                for step in (1, 2):
                    mean = sum(row**step for row in rows) / len(rows)
                    log.add_scalar("Loss", mean, step, weight=len(rows))
            yield os.environ["KRB5CCNAME"]

        caches = spark.parallelize(range(10), 4).mapPartitions(task).collect()
        run.train.add_scalar("LearningRate", 0.5, 1)
        with open(pickle_file, "wb") as file:
            cloudpickle.dump(task, file)
    print(json.dumps(caches))


if __name__ == "__main__":
    main(*sys.argv[1:])
