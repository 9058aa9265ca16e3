"""Ways to log to a run, and to see what every reader shows of it."""

import pickle
import textwrap

import bigdl_tb as tb
from tests.support import curve, local_copy, python, run_python, rust_curve

_WORKER = "import os, pickle, sys, time\nrun = pickle.loads(bytes.fromhex(sys.argv[1]))\n"


def log(run, points, summary="train", *, tag="Loss", reduce="mean", **options):
    with run.task(summary, **options) as block:
        for step, value in points:
            block.add_scalar(tag, value, step, reduce=reduce)


def on_worker(run, code, *args, wait=True):
    """Run a program that has `run` in a process of its own."""
    start = run_python if wait else python
    return start(_WORKER + textwrap.dedent(code), pickle.dumps(run).hex(), *args)


def ours(folder, tag):
    rows = tb.read_scalars(folder, tag, executors=False).to_pylist()
    return [(row["step"], row["value"]) for row in rows if row["run"] == "."]


def live(summary, tag):
    return [(step, value) for step, value, _ in summary.read_scalar(tag)]


def assert_shown(folder, summary, **curves):
    """By our reader and by both of TensorBoard's."""
    with local_copy(folder) as copy:
        for tag, expected in curves.items():
            assert ours(f"{folder}/{summary}", tag) == expected
            assert curve(copy / summary, tag) == expected
            assert rust_curve(copy, summary, tag) == expected


def warned(caught):
    return [str(each.message) for each in caught if each.category is RuntimeWarning]
