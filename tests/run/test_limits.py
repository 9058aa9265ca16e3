"""More steps than the driver may hold: one warning, bounded memory, and right points at close."""

import pickle

import numpy as np
import pytest

import bigdl_tb as tb
from bigdl_tb.run import reducer as limits
from bigdl_tb.run.reducer import Reducer
from tests.run.histories import record
from tests.support import curve, rust_curve


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PENDING", 1000)
    monkeypatch.setattr(limits, "MAX_REMEMBERED", 200)


def test_the_warning_comes_once_and_before_close_which_makes_all_right(tmp_path):
    values = np.random.default_rng(0).integers(0, 100, (4, 600))
    run = tb.Run(tmp_path, "app")
    with pytest.warns(RuntimeWarning, match="over the driver's limit.*parts=") as caught:  # noqa: PT031
        for key, share in enumerate(values):
            for steps in np.split(np.arange(600), 12):
                with run.task(key=key) as log:
                    for step in steps:
                        log.add_scalar("mean", share[step], step)
                        log.add_scalar("max", share[step], step, reduce="max")
        run.flush()
    assert len(caught) == 1
    run.close()
    assert curve(f"{run.path}/train", "max") == list(enumerate(values.max(0)))
    assert rust_curve(run.path, "train", "mean") == list(enumerate(values.mean(0)))


@pytest.mark.parametrize("grows", ["steps", "steps of an open block", "late slots"])
def test_memory_does_not_grow_with_what_is_logged(grows):
    def peak(count):
        reducer, sizes = Reducer(len), []
        for n in range(count):
            share, first = (n, 0) if grows == "late slots" else (0, 50 * n)
            each = record(share, 0, [], "open" if "open" in grows else "ok")
            each.values = [("sum", first + i, "sum", 1, 1.0, 1.0, 1.0) for i in range(50)]
            reducer.add(each)
            reducer.shed()
            if not n:
                reducer.settle()
            sizes.append(len(pickle.dumps(reducer)))  # tracemalloc would count other threads
        return max(sizes)

    assert peak(200) < max(1.5 * peak(40), 30_000)
