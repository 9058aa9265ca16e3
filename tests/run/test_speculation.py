import contextlib
import json
import os
import socket
import subprocess

import psutil
import pyspark
import pytest

from tests.support import eventually, run_python, stored_scalars

JOB = """
import json, sys, time
from pyspark import SparkConf, SparkContext, TaskContext
import bigdl_tb

conf = SparkConf().setMaster(sys.argv[2]).setAppName("app").setAll([
    ("spark.speculation", "true"),
    ("spark.speculation.multiplier", "1.1"),
    ("spark.speculation.quantile", "0.5"),
    ("spark.speculation.efficiency.enabled", "false"),
    ("spark.ui.enabled", "false"),
    ("spark.log.level", "OFF"),
])
with SparkContext(conf=conf) as spark, bigdl_tb.Run(sys.argv[1]) as run:
    def task(rows):
        context = TaskContext.get()
        with run.task() as log:
            log.add_scalar("sum", sum(rows), 1, reduce="sum")
        if (context.partitionId(), context.attemptNumber()) == (3, 0):
            time.sleep(100)
        return [context.attemptNumber()]
    print(json.dumps(spark.parallelize(range(100), 4).mapPartitions(task).collect()))
"""


@pytest.fixture
def two_hosts(tmp_path, monkeypatch):
    """A standalone cluster on two loopback addresses: Spark speculates only on another host."""
    home = os.path.dirname(pyspark.__file__)
    monkeypatch.setenv("SPARK_HOME", home)
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    master, daemons = f"spark://127.0.0.1:{port}", []

    def start(name, host, *arguments):
        command = [f"{home}/bin/spark-class", f"org.apache.spark.deploy.{name}", "--host", host]
        with open(tmp_path / f"{name}.{host}.log", "w") as log:
            environment = {**os.environ, "SPARK_LOCAL_IP": host}
            environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
            command += ["--webui-port", "0", *map(str, arguments)]
            daemons.append(
                psutil.Popen(command, stderr=subprocess.STDOUT, stdout=log, env=environment)
            )

    try:
        start("master.Master", "127.0.0.1", "--port", port)
        eventually(lambda: any(c.laddr.port == port for c in daemons[0].net_connections()), 90)
        for host in ("127.0.0.1", "127.0.0.2"):
            start("worker.Worker", host, "-c", 1, "-m", "1g", "-d", tmp_path / host, master)
        yield master
    finally:
        for daemon in daemons:
            for process in [*daemon.children(recursive=True), daemon]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            daemon.wait()


def test_a_speculative_copy_counts_once(tmp_path, two_hosts):
    attempts = json.loads(run_python(JOB, tmp_path, two_hosts, seconds=240).splitlines()[-1])
    assert attempts[3] == 1
    assert len(stored_scalars(tmp_path / "app/executors", "sum")) >= 5
    assert stored_scalars(tmp_path / "app/train", "sum") == [(1, sum(range(100)))]
