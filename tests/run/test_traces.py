"""Storing traces. tests/torch has the real profiler; here, a file is all that matters."""

import gzip
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import bigdl_tb as tb
from bigdl_tb.storage.local import LocalStore
from tests.support import local_copy, stored_scalars

TRACE = b'{"traceEvents": []}'
PROFILER = SimpleNamespace(export_chrome_trace=lambda path: Path(path).write_bytes(TRACE))


def test_traces_land_on_hdfs(hdfs_dir):
    with tb.Run(hdfs_dir, "app") as run, run.task() as log:
        log.trace_handler()(PROFILER)
    with local_copy(f"{run.path}/profile") as copy:
        assert [gzip.decompress(file.read_bytes()) for file in copy.iterdir()] == [TRACE]


@pytest.mark.parametrize("policy", ["warn", "raise"])
def test_a_trace_that_cannot_be_stored_follows_on_error(tmp_path, policy):
    with tb.Run(tmp_path, "app", on_error=policy, timeout_millis=1000) as run, run.task() as log:
        (tmp_path / "app/profile").touch()
        failure = pytest.warns(RuntimeWarning) if policy == "warn" else pytest.raises(tb.WriteError)
        with failure as caught:
            log.trace_handler()(PROFILER)
        log.add_scalar("Loss", 1, 1)
    assert "Not a directory" in str(caught[0].message if policy == "warn" else caught.value)
    assert stored_scalars(tmp_path / "app/train", "Loss") == [(1, 1)]


def test_frozen_storage_does_not_hang_the_task(tmp_path, monkeypatch):
    thaw = threading.Event()
    with tb.Run(tmp_path, "app", timeout_millis=500) as run, run.task() as log:
        with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="no answer"):  # noqa: PT031
            patch.setattr(LocalStore, "put", lambda *_: thaw.wait())
            log.trace_handler()(PROFILER)
        thaw.set()
        log.trace_handler()(PROFILER)
    assert len(list((tmp_path / "app/profile").iterdir())) == 1
