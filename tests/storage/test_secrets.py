"""Secrets in `storage_options` and URIs reach the store and the workers, and nothing else."""

import gc
import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import bigdl_tb as tb
from bigdl_tb.storage.location import locate
from tests.support import curve

KEY, SECRET = "DUMMYKEY4TESTS", "dummy-hush-hush"
WORKER = """
import pickle, sys
run = pickle.load(sys.stdin.buffer)
run._spec.folder.entries()  # a read fails at once, where a block would wait
with run.task() as log:
    log.add_scalar("Loss", 2, 1)
"""


@pytest.fixture(autouse=True)
def no_variables_left():
    yield
    for name in [name for name in os.environ if name.startswith("BIGDL_TB_SECRET_")]:
        del os.environ[name]


@pytest.fixture
def keyed(s3_dir):
    uri, options = s3_dir
    return uri, options | {"key": KEY, "secret": SECRET}


def assert_clean(*things):
    for thing in things:
        data = thing if isinstance(thing, bytes) else str(thing).encode()
        assert KEY.encode() not in data
        assert b"hush" not in data


def log_and_tell_secret(run):
    with run.task() as log:
        log.add_scalar("Count", 1, 1, reduce="sum")
    return run._spec.folder.options.get("secret"), os.getpid()


def stored(s3, uri, tag, tmp_path):
    s3.filesystem.get(uri, str(tmp_path / "copy"), recursive=True)
    assert_clean(*(file.read_bytes() for file in (tmp_path / "copy").rglob("*") if file.is_file()))
    return curve(tmp_path / "copy/app/train", tag)


@pytest.mark.parametrize(
    "options",
    [
        {"key": KEY, "secret": SECRET, "token": SECRET},
        {"client_kwargs": {"region_name": "eu-west-1", "aws_secret_access_key": SECRET}},
        {"config_kwargs": {"proxies": {"http": f"http://me:{SECRET}@127.0.0.1:1"}}},
        {"s3_additional_kwargs": {"SSECustomerKey": SECRET.encode()}},
        {"token": {"anything": SECRET}},
        {"connection_string": SECRET, "PassWord": SECRET, "headers": {"X": SECRET}},
        {"session": ValueError(SECRET)},  # any object
    ],
)
def test_pickles_and_reprs_hold_no_secret(options):
    options = options | {"endpoint_url": "http://127.0.0.1:1", "anon": False}
    place = locate("s3://logs/a", options) / "b"
    pickled = pickle.dumps(place)
    assert_clean(pickled, repr(place), repr(place.options), str(place.options), vars(place))
    assert b"http://127.0.0.1:1" in pickled
    assert pickle.loads(pickled).options == options
    assert pickle.dumps(locate("s3://logs/a", options) / "b") == pickled


def test_hadoop_settings_travel_in_the_pickle():
    settings = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.security.key.provider.path": "kms://http@127.0.0.1:1/kms",
        "dfs.ha.namenodes.monkey": "first",
        "fs.viewfs.mounttable.all.link./authors": "hdfs://127.0.0.1:1/authors",
    }
    pickled = pickle.dumps(locate("hdfs://127.0.0.1:1/logs", settings))
    assert all(value.encode() in pickled for value in settings.values())
    assert b"BIGDL_TB_SECRET" not in pickled


def test_run_and_checkpoints_work_on_spark(spark, s3, keyed, tmp_path):
    from pyspark import cloudpickle

    uri, options = keyed
    context = spark.sparkContext
    checkpoints = tb.Checkpoints(f"{uri}/saved", storage_options=options)
    checkpoints.save(3, {"w": np.ones(2)})
    with tb.Run(uri, "app", on_error="raise", storage_options=options) as run:

        def task(index):
            with run.task() as log:
                log.add_scalar("Count", checkpoints.restore()[0], 1, reduce="sum")
            return run._spec.folder.options.get("secret"), checkpoints._top.options.get("key")

        assert context.parallelize(range(2), 2).map(task).collect() == [(SECRET, KEY)] * 2
        environment = dict(context.environment)
        assert_clean(cloudpickle.dumps(task), repr(run), run._repr_html_(), run._spec)
    with tb.Run(uri, "other", storage_options=dict(reversed(options.items()))) as other:
        pickle.dumps(other)
    assert context.environment == environment  # so Spark reuses its Python workers
    assert_clean(context.getConf().getAll())
    assert stored(s3, uri, "Count", tmp_path) == [(1, 6)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_older_than_the_run_get_its_secrets(s3, keyed, tmp_path, method):
    uri, options = keyed
    options["secret"] = secret = f"{SECRET}-{method}"
    gc.collect()  # a child would hang in freeing the HDFS clients that other tests have left
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        child = pool.submit(os.getpid).result(60)
        with tb.Run(uri, "app", on_error="raise", storage_options=options) as run:
            assert pool.submit(log_and_tell_secret, run).result(120) == (secret, child)
    assert stored(s3, uri, "Count", tmp_path) == [(1, 1)]


@pytest.mark.parametrize("given", ["BIGDL_TB_SECRET_", "AWS_SECRET_ACCESS_KEY", "nothing"])
def test_worker_uses_the_variable_or_its_own_credentials(s3, keyed, tmp_path, given):
    uri, options = keyed
    with tb.Run(uri, "app", on_error="raise", storage_options=options) as run:
        pickled = pickle.dumps(run)
        env = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "BIGDL_TB_"))}
        env |= {name: value for name, value in os.environ.items() if name.startswith(given)}
        env |= {"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
        if given.startswith("AWS"):
            env["AWS_ACCESS_KEY_ID"] = "testing"
        command = [sys.executable, "-c", WORKER]
        done = subprocess.run(command, input=pickled, env=env, capture_output=True, timeout=120)
    assert_clean(pickled, done.stdout, done.stderr)
    if given == "nothing":
        said = b"used its own credentials, because the secret storage options key, secret are not"
        assert said in done.stderr
    else:
        assert stored(s3, uri, "Loss", tmp_path) == [(1, 2)], done.stderr


def test_keys_in_an_s3_uri(s3, s3_dir, tmp_path):
    uri, options = s3_dir
    with_keys = uri.replace("s3://", f"s3a://{KEY}:{SECRET}%2F1@")
    with tb.Run(with_keys, "app", storage_options={"endpoint_url": options["endpoint_url"]}) as run:
        assert log_and_tell_secret(run)[0] == f"{SECRET}/1"
        assert run.path == f"{uri}/app"
        assert_clean(pickle.dumps(run))
    assert stored(s3, uri, "Count", tmp_path) == [(1, 1)]


class Indiscreet(MemoryFileSystem):
    """A file system whose errors quote what it was given."""

    protocol = "indiscreet"

    def __init__(self, **options):
        super().__init__()
        self.given = options
        if options.get("refuse"):
            raise ValueError(f"bad login {options}")

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"url": url}

    def info(self, path, **_):
        raise RuntimeError(f"no {path} with {self.given}")

    ls = find = info


@pytest.mark.parametrize("refuse", [False, True])
def test_errors_of_other_libraries_are_scrubbed(refuse):
    fsspec.register_implementation("indiscreet", Indiscreet, clobber=True)
    uri, options = f"indiscreet://me:{SECRET}:2@127.0.0.1/logs", {"key": KEY, "refuse": refuse}
    quoted = re.escape("{'url': 'indiscreet://me:***@127.0.0.1/', ")
    with pytest.raises((OSError, ValueError), match=quoted) as failure:
        tb.read_scalars(uri, storage_options=options)
    place = locate(uri, options)
    assert_clean(traceback.format_exception(failure.value), place, repr(place), pickle.dumps(place))


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("s3://me:a/", "has a slash"),
        ("s3//me:", "mistyped URI"),
        ("s3:me:", "mistyped URI"),
        ("hdfs://me:", "HDFS does not take"),
        ("file://me:", "names the host"),
        ("unheard://me:", "unknown scheme"),
        ("ftp://me:\0", "NUL"),
    ],
)
def test_bad_uri_is_quoted_without_its_password(start, message):
    with pytest.raises(ValueError, match=message) as failure:
        locate(f"{start}{SECRET}@127.0.0.1/logs")
    assert_clean(failure.value)


def test_secrets_that_cannot_be_handed_over():
    with pytest.raises(TypeError, match="options session to other processes: one of them"):
        pickle.dumps(locate("s3://logs", {"session": threading.Lock()}))
    with pytest.raises(ValueError, match="more than 64 KiB"):
        pickle.dumps(locate("s3://logs", {"token": "x" * 100_000}))
