import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.spark.logs import write_tree
from tests.support import curve


def test_a_run_and_the_data_source_under_spark_connect(tmp_path):
    rows = write_tree(tmp_path / "tree")
    command = [sys.executable, Path(__file__).with_name("connect_client.py"), tmp_path]
    client = subprocess.Popen(command, cwd=tmp_path, start_new_session=True)
    try:
        assert client.wait(240) == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(client.pid, signal.SIGKILL)  # with its JVM

    result = json.loads((tmp_path / "result.json").read_text())
    assert result["session"] == "pyspark.sql.connect.session"
    assert sorted(map(tuple, result["rows"])) == rows
    train, ids = tmp_path / "logs/connected/train", np.arange(101)
    assert curve(train, "Loss") == [(step, np.float32(np.mean(ids**step))) for step in (1, 2)]
    assert curve(train, "Rows") == [(1, 101)]
