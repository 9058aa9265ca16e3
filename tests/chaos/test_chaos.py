import shutil
import subprocess
import sys
import uuid

import pytest
from hdfs_native import Client, WriteOptions

import bigdl_tb
from tests.chaos import checks
from tests.chaos.faults import KINDS, schedule
from tests.chaos.ledger import Ledger, WitnessedRun
from tests.chaos.trials import run_trials
from tests.support import eventually

pytestmark = pytest.mark.slow


@pytest.mark.timeout(600)
def test_training_survives_a_fault_of_each_kind(hdfs, tmp_path):
    calm, stormy = run_trials(hdfs, tmp_path, [0], faults=len(KINDS), epochs=1)

    assert calm.problems == []
    assert stormy.problems == []
    assert stormy.faults == dict.fromkeys(KINDS, 1)


def start_a_copy(hdfs, run):
    """Leave a short copy of a worker's file on one DataNode. Return its writer, and that node."""
    client, mark = Client(hdfs.uri), uuid.uuid4().bytes
    listing = client.list_status(f"{run.path.removeprefix(hdfs.uri)}/executors", recursive=True)
    file = next(s.path for s in listing if "tfevents" in s.path and "driver" not in s.path)
    folder, _, name = file.replace("tfevents", "tf%events").rpartition("/")
    writer = client.create(f"{folder}/.{name}.40.0123abcd.next", WriteOptions(replication=1))
    writer.write(mark)
    writer.hsync()
    blocks = hdfs.folder.glob("datanode*/current/*/current/rbw/blk_*")
    (block,) = (block for block in blocks if block.read_bytes() == mark)
    return writer, int(block.relative_to(hdfs.folder).parts[0].removeprefix("datanode"))


def leave_a_closed_copy(hdfs, copy):
    """Leave one like `copy` for a worker whose name sorts later, and return its path."""
    folder, _, name = copy.rpartition("/")
    with Client(hdfs.uri).create(path := f"{folder}9/{name}", WriteOptions()) as writer:
        writer.write(b"cut off")
    return path


def test_a_copy_may_stay_only_while_hdfs_cannot_recover_it(hdfs, hdfs_dir):
    try:
        with bigdl_tb.Run(hdfs_dir, "job", on_error="raise", timeout_millis=120_000) as run:
            with run.task() as log:
                log.add_scalar("Loss", 0.5, 1)
            run.flush()
            eventually(lambda: not checks.hidden_copies(hdfs, run.path))
            _still_open, datanode = start_a_copy(hdfs, run)
            copies = checks.hidden_copies(hdfs, run.path)
            assert checks.check_left_behind(hdfs, copies) == [f"{copies[0]} was left behind"]
            recoverable = leave_a_closed_copy(hdfs, copies[0])
            hdfs.kill_datanode(datanode)
    finally:
        hdfs.start()
    assert checks.hidden_copies(hdfs, run.path) == copies
    left = checks.check_left_behind(hdfs, [*copies, recoverable])
    assert left == [f"{recoverable} was left behind"]  # had it stayed, nothing would excuse it

    compact = [sys.executable, "-m", "bigdl_tb", "compact", run.path, "--force"]
    # The NameNode begins no other recovery of the block for 30 s after the one that failed.
    eventually(lambda: subprocess.run(compact).returncode == 0, seconds=90)
    assert checks.hidden_copies(hdfs, run.path) == []
    assert bigdl_tb.read_scalars(f"{run.path}/train")["value"].to_pylist() == [0.5]


def test_a_seed_fixes_the_schedule():
    assert schedule(1, 6, 24) == schedule(1, 6, 24) != schedule(2, 6, 24)


def test_the_checks_notice_lost_and_repeated_events(tmp_path):
    with bigdl_tb.Run(tmp_path, "job") as run, WitnessedRun(run, tmp_path / "ledger").task() as log:
        log.add_scalar("Loss", 0.1, 1)
    folder, ledger = tmp_path / "job", Ledger(tmp_path / "ledger").refresh()
    files = list(folder.glob("executors/*/*tfevents*"))
    assert checks.check_executors(folder, ledger) == []

    for file in files:
        shutil.copy(file, f"{file}.again")
    more_often, twice = checks.check_executors(folder, ledger)
    assert "1 stored more often than logged" in more_often
    assert "stored twice" in twice

    shutil.rmtree(folder / "executors")
    (lost,) = checks.check_executors(folder, ledger)
    assert "1 acknowledged and lost" in lost


@pytest.mark.parametrize(
    "points", [[], [(1, 0.5)], [(1, 0.5), (2, 0.25), (2, 0.25)], [(1, 0.5), (2, 0.2501)]]
)
def test_the_checks_notice_a_wrong_curve(points):
    key, right = ("train", "Loss"), [(1, 0.5), (2, 0.25)]
    assert checks.check_summaries({key: right}, {key: right}) == []
    assert checks.check_summaries({key: points}, {key: right})
    assert checks.check_reference({key: points}, {key: dict(right)})
