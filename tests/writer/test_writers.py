import decimal
import math
import pickle
import re
import socket
import time
from pathlib import Path

import numpy as np
import pytest

import bigdl_tb as tb
from tests.support import curve, eventually, rust_curve, scalar_event, stored_events, stored_scalars


def test_an_event_writer_streams_events_as_they_are(tmp_path):
    events = [scalar_event("Loss", step / 2, step) for step in range(5)]
    with tb.EventWriter(tmp_path) as writer:
        for event in events:
            writer.add_event(event)
    name = Path(writer.path).name
    assert re.match(rf"bigdl\.tfevents\.\d{{10}}\.{re.escape(socket.gethostname())}\.", name)
    first, *rest = stored_events(tmp_path)
    assert (first.file_version, rest) == ("brain.Event:2", events)
    assert (writer.stats.written, writer.stats.queued, writer.stats.dropped) == (5, 0, 0)


def test_the_flush_timeout_writes_with_no_call(tmp_path):
    with tb.EventWriter(tmp_path, flush_millis=50) as writer:
        writer.add_event(scalar_event("Loss", 1, 1))
        assert eventually(lambda: stored_scalars(tmp_path, "Loss")) == [(1, 1)]


def test_both_of_tensorboards_loaders_show_a_summary(tmp_path):
    expected = [(step, float(np.float32(step / 3))) for step in range(20_000)]
    with tb.TrainSummary(tmp_path, "team/app") as summary:
        for step in range(20_000):
            summary.add_scalar("Loss", step / 3, step)
    assert curve(tmp_path / "team/app/train", "Loss") == expected
    assert rust_curve(tmp_path, "team/app/train", "Loss") == expected


def test_read_scalar_sorts_keeps_repeats_and_sees_what_was_just_logged(tmp_path):
    before = time.time()
    with tb.ValidationSummary(tmp_path, "app") as summary:
        for step, value in [(3, 0.5), (1, 1.5), (3, 2.5)]:
            summary.add_scalar("Top1Accuracy", value, step)
        rows = summary.read_scalar("Top1Accuracy")
        assert summary.read_scalar("unknown") == []
    assert [row[:2] for row in rows] == [[1, 1.5], [3, 0.5], [3, 2.5]]
    assert all(before <= row[2] <= time.time() for row in rows)


def test_a_summary_made_only_to_read_leaves_nothing(tmp_path):
    with tb.TrainSummary(tmp_path, "app") as summary:
        assert summary.read_scalar("Loss") == []
    assert list(tmp_path.iterdir()) == []


def test_numbers_of_every_kind(tmp_path):
    values = [1, True, np.float16(2), np.uint8(3), np.array([[4.0]]), decimal.Decimal("0.5"), 1e300]
    steps = [0, np.int32(1), 2.0, np.array(3), np.uint64(4), -(2**63), 2**63 - 1]
    with tb.TrainSummary(tmp_path, "app") as summary:
        for value, step in zip(values, steps, strict=True):
            summary.add_scalar(np.str_("x"), value, step)
    expected = zip([0, 1, 2, 3, 4, *steps[5:]], [1, 1, 2, 3, 4, 0.5, math.inf], strict=True)
    assert stored_scalars(tmp_path, "x") == list(expected)


def test_tags_stay_as_typed(tmp_path):
    tags = ["a b", "a_b", " é/<b>", "=1+1"]
    with tb.TrainSummary(tmp_path, "app") as summary:
        for tag in tags:
            summary.add_scalar(tag, 1, 1)
    assert tb.read_scalars(tmp_path)["tag"].to_pylist() == tags


def test_series_and_histograms(tmp_path):
    values = np.random.default_rng(0).normal(size=20_000).astype(np.float32)
    with tb.TrainSummary(tmp_path, "app") as summary:
        summary.add_series("x", values, range(len(values)))
        summary.add_series("none", [], [])
        summary.add_histogram("h", values.reshape(100, -1), 7)
    assert stored_scalars(tmp_path, "x") == list(enumerate(values.tolist()))
    [(step, buckets)] = curve(tmp_path / "app/train", "h")
    assert (step, sum(count for _, _, count in buckets)) == (7, len(values))


@pytest.mark.parametrize(
    ("call", "arguments", "error", "text"),
    [
        ("add_scalar", ("", 1, 1), ValueError, "empty"),
        ("add_scalar", (b"x", 1, 1), TypeError, "tag must be text"),
        ("add_scalar", (["x"], 1, 1), TypeError, "tag must be text"),
        ("add_scalar", ("\ud800", 1, 1), ValueError, "Unicode"),
        ("add_scalar", ("é" * 2049, 1, 1), ValueError, "4096 bytes"),
        ("add_scalar", ("x", "1", 1), TypeError, "value"),
        ("add_scalar", ("x", None, 1), TypeError, "value"),
        ("add_scalar", ("x", 1j, 1), TypeError, "real"),
        ("add_scalar", ("x", [1, 2], 1), ValueError, "one number"),
        ("add_scalar", ("x", 1, 1.5), ValueError, "whole"),
        ("add_scalar", ("x", 1, math.nan), ValueError, "whole"),
        ("add_scalar", ("x", 1, 2**63), ValueError, "int64"),
        ("add_scalar", ("x", 1, None), TypeError, "step"),
        ("add_histogram", ("x", ["a"], 1), TypeError, "values"),
        ("add_histogram", ("x", [[1], [1, 2]], 1), ValueError, "values"),
        ("add_series", ("x", [1, 2], [1]), ValueError, "same length"),
        ("add_series", ("x", [1], [0.5]), ValueError, "whole"),
        ("add_series", ("x", [1], [2**63]), ValueError, "int64"),
    ],
)
def test_bad_input_is_refused_at_the_call_and_loses_nothing(tmp_path, call, arguments, error, text):
    with tb.TrainSummary(tmp_path, "app") as summary:
        summary.add_scalar("x", 1, 1)
        with pytest.raises(error, match=text):
            getattr(summary, call)(*arguments)
        summary.add_scalar("x", 2, 2)
    assert stored_scalars(tmp_path, "x") == [(1, 1), (2, 2)]


def test_logging_after_close_is_an_error_and_touches_nothing(tmp_path):
    summary, writer = tb.TrainSummary(tmp_path, "app"), tb.EventWriter(tmp_path)
    summary.add_scalar("x", 1, 1)
    for _ in range(2):
        summary.close()
        writer.close()
    before = {path: path.read_bytes() for path in tmp_path.rglob("*tfevents*")}
    with pytest.raises(ValueError, match="closed"):
        summary.add_scalar("x", 2, 2)
    with pytest.raises(ValueError, match="closed"):
        summary.add_histogram("x", [2], 2)
    with pytest.raises(ValueError, match="closed"):
        writer.add_event(scalar_event("x", 2, 2))
    assert {path: path.read_bytes() for path in tmp_path.rglob("*tfevents*")} == before


def test_a_writer_takes_only_events_and_does_not_pickle(tmp_path):
    with tb.EventWriter(tmp_path) as writer:
        with pytest.raises(TypeError, match="Event"):
            writer.add_event(scalar_event("x", 1, 1).summary)
        with pytest.raises(TypeError, match=r"run\.task"):
            pickle.dumps(writer)
