"""Several processes on one HDFS folder."""

import contextlib
import pickle
import types

import pytest
from hdfs_native import Client

import bigdl_tb as tb
from bigdl_tb.reader import cursor
from bigdl_tb.writer import pacing
from tests.support import curve, eventually, framed, python, run_python, scalar_event


@contextlib.contextmanager
def running(program, *args):
    with python(program, *args) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_worker_is_killed_in_the_middle_of_an_append(place, hdfs):
    program = """
        import os, pickle, signal, sys, hdfs_native
        run = pickle.loads(bytes.fromhex(sys.argv[1]))
        with run.task() as log:
            log.add_scalar("Loss", 0.5, 1)

        def die(file, data):
            file.inner.write(data[:20])
            file.hsync()
            os.kill(os.getpid(), signal.SIGKILL)

        hdfs_native.FileWriter.write = die
        with run.task() as log:
            log.add_scalar("Loss", 9, 2)
    """
    # Its first poll comes too late to see the file closed.
    with tb.Run(place.uri, "app", on_error="raise", flush_millis=60_000) as run:
        with running(program, pickle.dumps(run).hex()) as worker:
            assert worker.wait(60) == -9
        assert len(hdfs.open_files(f"{place.uri}/app/executors")) == 1
    assert hdfs.open_files(place.uri) == []
    assert curve(place.copy() / "app" / "train", "Loss") == [(1, 0.5)]


def test_a_fork_with_a_client_alive_in_the_parent(place):
    program = """
        import os, signal, sys, bigdl_tb
        summary = bigdl_tb.TrainSummary(sys.argv[1], "app")
        summary.add_scalar("Loss", 1, 0)
        assert len(summary.read_scalar("Loss")) == 1
        summary.add_scalar("Loss", 1, 1)  # still queued at the fork
        child = os.fork()
        signal.alarm(60)
        for step in range(1000):
            summary.add_scalar("parent" if child else "child", 1, step)
        assert len(summary.read_scalar("parent" if child else "child")) == 1000
        summary.close()
        sys.exit(child and os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    run_python(program, place.uri)
    assert place.steps("Loss") == [0, 1]
    assert place.steps("parent") == place.steps("child") == list(range(1000))


@pytest.mark.parametrize("synced", [True, False])
def test_a_file_that_another_program_holds_open(place, hdfs, synced):
    name = "events.out.tfevents.1700000000.other"
    with Client(hdfs.uri).create(f"{place.location.path}/{name}") as file:
        file.write(framed(scalar_event("Loss", 1, 5).SerializeToString()))
        if synced:
            file.hsync()
        with pytest.warns(RuntimeWarning, match=f"{place.uri}/{name} is held open"):
            tb.read_scalars(place.uri)
        assert len(hdfs.open_files(place.uri)) == 1  # and its writer keeps it
    assert tb.read_scalars(place.uri)["step"].to_pylist() == [5]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_writer_that_never_pauses_does_not_starve_a_reader(place, monkeypatch):
    program = """
        import itertools, sys, bigdl_tb
        summary = bigdl_tb.TrainSummary(sys.argv[1], "app")
        for step in itertools.count():
            summary.add_scalar("Loss", 1, step)
            summary.flush()
            if step == 5:
                print("busy", flush=True)
    """
    monkeypatch.setattr(cursor, "_BUSY_SECONDS", 4.0)  # then a starved reader warns
    seen = [0]

    def grew_five_times():
        steps = tb.read_scalars(place.uri)["step"].to_pylist()
        assert steps == list(range(max(len(steps), seen[-1])))
        seen.append(len(steps))
        return len(set(seen)) > 5

    with running(program, place.uri) as writer:
        assert writer.stdout.readline() == "busy\n"
        eventually(grew_five_times)


@pytest.mark.parametrize(
    ("size", "gap", "rests"), [(100, 0.001, 9), (100, 0.06, 0), (100, 5, 0), (1 << 20, 0.001, 0)]
)
def test_only_small_appends_back_to_back_rest(monkeypatch, size, gap, rests):
    passed, slept = [100.0], []
    clock = types.SimpleNamespace(monotonic=lambda: sum(passed + slept), sleep=slept.append)
    monkeypatch.setattr(pacing, "time", clock)
    pace = pacing.Pacing()
    for _ in range(500):
        pace.before_append(size)
        passed.append(0.018)
        pace.appended()
        passed.append(gap)
    assert len(slept) == rests
