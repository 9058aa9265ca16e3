import importlib.util
from pathlib import Path

import pytest

import bigdl_tb as tb
from bigdl_tb.storage.location import locate

OPENERS = [tb.EventWriter, lambda d: tb.TrainSummary(d, "app"), lambda d: tb.Run(d, "app")]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize(
    ("log_dir", "text"),
    [
        ("foo://x", "unknown scheme 'foo'"),
        ("hdfs:///logs", "fs.defaultFS"),
        ("viewfs://x/logs", "mounttable"),
        ("hdfs//127.0.0.1/logs", "mistyped"),
        (Path("hdfs://127.0.0.1:1/logs"), "pathlib"),
        ("file://127.0.0.2/logs", "host"),
        ("$(NO_SUCH_NAME)/logs", "NO_SUCH_NAME is not set"),
        (" ", "empty"),
    ],
)
def test_a_bad_folder_is_named_and_never_becomes_a_local_one(tmp_path, opener, log_dir, text):
    with pytest.raises(ValueError, match=text):
        opener(log_dir)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_client_names_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="extra 'hdfs'"):
        tb.EventWriter("hdfs://127.0.0.1:1/logs")


@pytest.mark.parametrize("opener", OPENERS)
def test_a_log_folder_that_is_a_file(tmp_path, hdfs_dir, opener):
    for folder in (tmp_path, hdfs_dir):
        with tb.EventWriter(folder) as writer:
            pass
        for log_dir in (writer.path, writer.path + "/below"):
            with pytest.raises(ValueError, match="is a file"):
                opener(log_dir)


@pytest.mark.parametrize("app_name", ["", "..", "a/../../b", "/"])
def test_an_app_name_stays_inside_the_log_folder(app_name):
    with pytest.raises(ValueError, match="app_name"):
        tb.Run("logs", app_name)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" HDFS://127.0.0.1:9000//a/b/ \n", "hdfs://127.0.0.1:9000/a/b"),
        ("hdfs://localhost/a", "hdfs://localhost:8020/a"),
        ("file:///a/b%20c/", "/a/b c"),
        ("file:/a", "/a"),
        ("/a/b%20c", "/a/b%20c"),
        ("s3a://bucket/a", "s3://bucket/a"),
    ],
)
def test_spellings(typed, meant):
    assert str(locate(typed)) == meant


def test_where_a_run_logs(tmp_path, monkeypatch, spark):
    def path(*arguments):
        with tb.Run(*arguments) as run:
            return Path(run.path).relative_to(tmp_path).as_posix()

    with pytest.raises(ValueError, match="BIGDL_TB_LOG_DIR"):
        path()
    monkeypatch.setenv("SUBMARINE_TENSORBOARD_LOG_DIR", "submarine")
    assert path() == "submarine/bigdl_tb tests"
    monkeypatch.setenv("BIGDL_TB_LOG_DIR", "$(SUBMARINE_TENSORBOARD_LOG_DIR)/ours")
    assert path(None, "app") == "submarine/ours/app"
    spark.conf.set("spark.bigdl_tb.logDir", "setting")
    try:
        assert path(None, "app") == "setting/app"
        assert path("argument", "app") == "argument/app"
    finally:
        spark.conf.unset("spark.bigdl_tb.logDir")


def test_a_viewfs_path_outside_every_mount_point():
    table = {"fs.viewfs.mounttable.main.link./logs": "hdfs://127.0.0.1:1/logs"}
    with pytest.raises(ValueError, match=r"/logs2/a is under no mount point.*it has /logs"):
        locate("viewfs://main/logs2/a", table)
