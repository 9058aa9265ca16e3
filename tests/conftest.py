import os
import signal
import sys
import uuid

import pytest
from hypothesis import HealthCheck, settings

from bigdl_tb.run.driver.lifecycle import Driver
from bigdl_tb.writer import lifetime
from tests.browser import browser_page
from tests.cluster.hdfs import HdfsCluster
from tests.cluster.quick import quick_environment
from tests.storage.s3 import S3Server

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

os.environ.update(
    quick_environment(),
    SPARK_LOCAL_IP="127.0.0.1",
    PYSPARK_PYTHON=sys.executable,
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",  # its gRPC calls are not for the emulator
    MLFLOW_DISABLE_TELEMETRY="true",
    DO_NOT_TRACK="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
)
for name in ("BIGDL_TB_LOG_DIR", "SUBMARINE_TENSORBOARD_LOG_DIR", "HADOOP_CONF_DIR", "HADOOP_HOME"):
    os.environ.pop(name, None)
# A shell's background job ignores Ctrl-C, and so would each program that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Keep the browser's tests out of `make test`, which must pass without Chromium."""
    for item in items:
        if "browser" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def browser():
    """A context manager that starts Chromium and gives a page.

    Every test that needs Chromium must get it from here, since such tests are selected by the name
    of this fixture. It is started for each use: Playwright's event loop would disturb other tests.
    """
    return browser_page


@pytest.fixture(autouse=True)
def _stop_what_show_started():
    """It would go on polling, into the faults and the counts of later tests."""
    yield
    servers = getattr(sys.modules.get("bigdl_tb.board.notebook"), "_servers", {})
    while servers:
        servers.popitem()[1].stop()


def _live_drivers():
    return {each for each in list(lifetime._watched) if isinstance(each, Driver) and each.is_live}


@pytest.fixture(autouse=True)
def _stop_runs_left_open():
    """An open run lists its folder each second, which later tests would count or fail on purpose.

    Runs of wider fixtures stay open, since pytest makes those before this one.
    """
    before = _live_drivers()
    yield
    for driver in _live_drivers() - before:
        with driver._close_lock:  # a dropped run may be closing on a thread of its own
            if driver.is_live:
                driver._stop()


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with HdfsCluster(tmp_path_factory.mktemp("hdfs")) as cluster:
        yield cluster


@pytest.fixture
def hdfs_dir(hdfs):
    return f"{hdfs.uri}/tests/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def s3():
    with S3Server() as server:
        yield server


@pytest.fixture
def s3_dir(s3):
    """A fresh `s3://` URI, and the `storage_options` that reach it."""
    return f"s3://{s3.bucket}/{uuid.uuid4().hex}", s3.options


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    session = (
        SparkSession.builder.master("local[2,3]")
        .appName("bigdl_tb tests")
        .config("spark.local.dir", str(tmp_path_factory.mktemp("spark")))
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "2")
        .getOrCreate()
    )
    session.sparkContext.setLogLevel("OFF")  # tasks fail here on purpose
    yield session
    session.stop()
