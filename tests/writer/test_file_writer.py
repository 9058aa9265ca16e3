import math

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import bigdl_tb as tb
from tests.support import curve, rust_curve


def test_one_open_writer_for_each_folder(tmp_path):
    with tb.summary_file_writer(tmp_path) as writer:
        assert tb.summary_file_writer(f"{tmp_path}/", max_queue=1) is writer
        with tb.summary_file_writer(tmp_path / "other") as other:
            assert other is not writer
    with tb.summary_file_writer(tmp_path) as again:
        assert again is not writer
    assert [file.suffix for file in tmp_path.glob("*tfevents*")] == [".v2", ".v2"]
    with pytest.raises(ValueError, match="must not be empty"):
        tb.summary_file_writer("")
    with pytest.raises(ValueError, match="filename_suffix"):
        tb.summary_file_writer(tmp_path, filename_suffix="/../x")


def test_int64_steps_and_descriptions(tmp_path):
    with tb.summary_file_writer(tmp_path) as writer:
        writer.scalar("x", 0.5, 2**53 + 1, "The *loss*")
        writer.histogram("h", [1, 2], 1, description="Weights")
    assert curve(tmp_path, "x") == rust_curve(tmp_path, ".", "x") == [(2**53 + 1, 0.5)]
    loaded = EventAccumulator(str(tmp_path)).Reload()
    described = [loaded.SummaryMetadata(tag) for tag in "xh"]
    assert [(each.plugin_data.plugin_name, each.summary_description) for each in described] == [
        ("scalars", "The *loss*"),
        ("histograms", "Weights"),
    ]


def numpy_rows(data, buckets):
    counts, edges = np.histogram(data, buckets)
    return np.column_stack([edges[:-1], edges[1:], counts])


DATA = np.random.default_rng(0).normal(size=(5, 6, 7))


@pytest.mark.parametrize(
    ("data", "buckets", "expected"),
    [
        (DATA, None, numpy_rows(DATA, 30)),
        (range(11), 5, numpy_rows(range(11), 5)),
        ([], None, np.empty((0, 3))),
        ([math.nan], None, np.empty((0, 3))),
        ([7, 7, 7], None, [[7, 7, 3]]),
        (2.5, 3, [[2.5, 2.5, 1]]),
        ([-1e308, 1e308, math.inf], 2, [[-1e308, 0, 1], [0, 1e308, 1]]),
    ],
)
def test_histograms(tmp_path, data, buckets, expected):
    with tb.summary_file_writer(tmp_path) as writer:
        writer.histogram("h", data, 1, buckets)
    [(_, rows)] = curve(tmp_path, "h")
    np.testing.assert_allclose(np.reshape(rows, (-1, 3)), expected)
