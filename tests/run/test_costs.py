"""What the driver's work grows with, in calls and bytes."""

import contextlib
import itertools
import sys
import threading
import time

import numpy as np
import pytest

import bigdl_tb as tb
from bigdl_tb.run.reduce.reducer import Reducer
from bigdl_tb.storage.local import LocalStore
from tests.run.support import log, ours
from tests.support import curve, scalar_event


@contextlib.contextmanager
def counting_calls():
    """On this thread and on new ones. Yields a function that gives the count."""
    calls = itertools.count()
    threading.setprofile(count := lambda *_: next(calls))
    sys.setprofile(count)
    try:
        yield lambda: next(calls)
    finally:
        sys.setprofile(None)
        threading.setprofile(None)


@pytest.mark.slow
@pytest.mark.parametrize("new", ["tag", "key", "summary"])
def test_ten_times_the_names_cost_ten_times_the_calls(tmp_path, new):
    def calls(steps):
        with counting_calls() as count, tb.Run(tmp_path, f"app {steps}") as run:
            start = count()
            for step in range(steps):
                log(run, [(step, 1)], **{new: f"name {step}"})
                run.flush()
            return count() - start

    calls(1)  # the imports
    assert calls(400) < 12 * calls(40)


def test_the_driver_does_not_read_a_workers_own_events(tmp_path, monkeypatch):
    def read(store, path, start, end):
        sizes.append(len(data := real(store, path, start, end)))
        return data

    sizes, real, values = [], LocalStore.read, np.random.default_rng(0).random(100_000)
    with monkeypatch.context() as patch, tb.Run(tmp_path, "app") as run:
        patch.setattr(LocalStore, "read", read)
        log(run, [(1, value) for value in values.tolist()])
        run.flush()
    assert 0 < sum(sizes) < 100_000
    assert curve(f"{run.path}/train", "Loss") == [(1, np.float32(values.mean()))]
    assert tb.read_scalars(f"{run.path}/executors").num_rows == len(values)


@pytest.mark.slow
def test_resuming_over_600_000_points_makes_no_call_for_each(tmp_path):
    def calls(action):
        with counting_calls() as count:
            action()
            return count()

    def resume():
        with tb.Run(tmp_path, "app", on_error="raise", resume_step=9) as run:
            log(run, [(9, 5)])

    with tb.Run(tmp_path, "app") as run:
        run.train.add_series("Loss", np.ones(600_000), np.arange(600_000))
    tb.read_scalars(run.path, executors=True)  # the imports
    reading = calls(lambda: tb.read_scalars(run.path, executors=True))
    assert calls(resume) < 2 * reading + 100_000
    assert ours(f"{run.path}/train", "Loss") == [*((step, 1) for step in range(9)), (9, 5)]


def test_a_long_history_may_take_longer_than_the_timeout(tmp_path, monkeypatch):
    def slow(*args):
        time.sleep(0.1)
        return real(*args)

    for step in range(12):
        with tb.EventWriter(tmp_path / "app/train") as writer:
            writer.add_event(scalar_event("Loss", 1, step))
    real = LocalStore.read
    monkeypatch.setattr(LocalStore, "read", slow)
    tb.Run(tmp_path, "app", timeout_millis=500, on_error="raise").close()


@pytest.mark.slow
def test_working_out_the_points_may_take_longer_than_the_timeout(tmp_path, monkeypatch):
    def slow(reducer, *, patient=False):
        time.sleep(0 if patient else 2.5)
        return real(reducer, patient=patient)

    real = Reducer.settle
    with tb.Run(tmp_path, "app", timeout_millis=1000, on_error="raise") as run:
        log(run, [(1, 5)])
        with monkeypatch.context() as patch:
            patch.setattr(Reducer, "settle", slow)
            run.flush()
        assert ours(f"{run.path}/train", "Loss") == [(1, 5)]
