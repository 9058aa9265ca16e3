"""Workers' files whose records are plain numbers, so that no test here rests on their format."""

import re
import time

import pytest

from bigdl_tb.run.logs import executor_logs
from tests.support import framed


@pytest.fixture
def plain_records(monkeypatch):
    def payloads(data, found):
        spans = zip(found.starts.tolist(), found.lengths.tolist(), strict=True)
        return (data[at : at + n] for at, n in spans if re.match(rb"record \d", data[at : at + 8]))

    monkeypatch.setattr(executor_logs, "record_payloads", payloads)
    monkeypatch.setattr(executor_logs, "decode_record", lambda payload: int(payload[7:]))


def record(number):
    return framed(b"record %d" % number)


def worker(number):
    return f"2000000000.host.{number}"


def open_logs(top, **options):
    options = {"on_damage": lambda *where: pytest.fail(str(where))} | options
    return executor_logs.ExecutorLogs(top, pytest.fail, **options)


def numbers(logs, **options):
    return [number for _, number in logs.poll(**options)]


def reads_of(hdfs, action):
    """The action's result, and its reads by the NameNode's own count."""

    def count():
        time.sleep(1.2)  # it keeps its figures for a second
        [bean] = hdfs.jmx("Hadoop:service=NameNode,name=NameNodeActivity")
        return bean["GetListingOps"] + bean["GetBlockLocations"] + bean["FileInfoOps"]

    before = count()
    return action(), count() - before
