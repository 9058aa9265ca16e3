"""Files from other writers, read back."""

import io
import math
import os

import numpy as np
import pytest
import tensorboardX
from PIL import Image
from tensorboard import summary as tensorboard_summary
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.histogram.summary_v2 import histogram_pb
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tensorboard.util.tensor_util import make_tensor_proto

import bigdl_tb as tb

READERS = [tb.read_scalars, tb.read_histograms, tb.read_text, tb.read_images, tb.read_hparams]
NUMBERS = np.random.default_rng(0).normal(size=1000)


def rows(table, *columns):
    return list(zip(*(table[column].to_pylist() for column in columns), strict=True))


def test_tensorboardx(tmp_path):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    with tensorboardX.SummaryWriter(tmp_path / "a/b") as writer:
        for step, number in enumerate(NUMBERS):
            writer.add_scalar(f"x{step % 2}", number, step, walltime=step + 0.5)
        writer.add_histogram("h", NUMBERS, 3)
        writer.add_text("t", "héllo", 4)
        writer.add_image("i", pixels, 5, dataformats="HWC")
        writer.add_hparams({"rate": 0.1, "n": 3, "on": True, "how": "sgd"}, {"m": 1}, name="trial")
    expected = [("a/b", s, float(np.float32(NUMBERS[s])), s + 0.5) for s in range(1, 1000, 2)]
    assert rows(tb.read_scalars(tmp_path, "x1"), "run", "step", "value", "wall_time") == expected
    [histogram] = tb.read_histograms(tmp_path).to_pylist()
    assert np.cumsum(histogram["counts"]).tolist() == [
        (x >= NUMBERS).sum() for x in histogram["limits"]
    ]
    assert (histogram["num"], histogram["min"], histogram["step"]) == (1000, NUMBERS.min(), 3)
    assert rows(tb.read_text(tmp_path), "tag", "step", "text") == [("t/text_summary", 4, "héllo")]
    [(width, height, png)] = rows(tb.read_images(tmp_path, ["i"]), "width", "height", "image")
    assert (width, height) == (4, 2)
    assert np.array_equal(Image.open(io.BytesIO(png)), pixels)
    hparams = tb.read_hparams(tmp_path, ["rate", "n", "how"])
    assert rows(hparams, "run", "name", "value", "number") == [
        ("a/b/trial", "how", "sgd", None),
        ("a/b/trial", "n", "3", 3),
        ("a/b/trial", "rate", "0.1", 0.1),
    ]


def test_tensorboards_own_writer(tmp_path):
    writer = tensorboard_summary.Writer(str(tmp_path))
    for step in range(5000):
        writer.add_scalar("x", step / 4, step)
    writer.close()
    images = {"tag": "i", "tensor": make_tensor_proto([b"4", b"2", b"one", b"two"])}
    images["metadata"] = {"plugin_data": {"plugin_name": "images"}}
    writer = EventFileWriter(str(tmp_path))
    for summary in [
        histogram_pb("h", NUMBERS, buckets=5),
        text_pb("t", [["a", "b"]]),
        hparams_pb({"on": True}),
        {"value": [images]},
    ]:
        writer.add_event(Event(step=7, summary=summary))
    writer.close()

    assert rows(tb.read_scalars(tmp_path), "run", "step", "value") == [
        (".", step, step / 4) for step in range(5000)
    ]
    counts, edges = np.histogram(NUMBERS, 5)
    [histogram] = tb.read_histograms(tmp_path).to_pylist()
    assert histogram["counts"] == counts.tolist()
    assert [histogram["min"], *histogram["limits"]] == pytest.approx(edges)
    assert tb.read_text(tmp_path)["text"].to_pylist() == ["a", "b"]
    assert rows(tb.read_images(tmp_path), "index", "image") == [(0, b"one"), (1, b"two")]
    assert rows(tb.read_hparams(tmp_path), "name", "value") == [("on", "true")]


def test_our_histograms_with_a_resume(tmp_path):
    for resume_step, steps in [(None, [1, 2, 3]), (2, [2])]:
        with tb.TrainSummary(tmp_path, "app", resume_step=resume_step) as summary:
            for step in steps:
                summary.add_histogram("h", [len(steps), math.nan, math.inf], step)
    table = tb.read_histograms(tmp_path)
    assert rows(table, "step", "sum", "num", "non_finite") == [(1, 3, 1, 2), (2, 1, 1, 2)]


def test_a_malformed_value_is_skipped_with_a_warning(tmp_path):
    summary = histogram_pb("h", NUMBERS)
    with tb.EventWriter(tmp_path) as writer:
        writer.add_event(Event(step=1, summary=summary))
        summary.value[0].tensor.tensor_shape.dim[0].size = 2**40
        writer.add_event(Event(step=2, summary=summary))
    with pytest.warns(tb.CorruptLogWarning, match="'h' at step 2"):
        assert tb.read_histograms(tmp_path)["step"].to_pylist() == [1]


@pytest.mark.parametrize("read", READERS)
def test_nothing_to_read(tmp_path, read):
    with pytest.raises(FileNotFoundError, match="missing does not exist"):
        read(tmp_path / "missing")
    with pytest.raises(FileNotFoundError, match="holds no event files"):
        read(tmp_path)
    with tb.EventWriter(tmp_path) as writer:
        assert read(writer.path).num_rows == 0
    with pytest.raises(TypeError, match="tags"):
        read(tmp_path, [1])


def test_a_folder_whose_name_is_not_unicode(tmp_path):
    with tb.TrainSummary(tmp_path, os.fsdecode(b"caf\xe9")) as summary:
        summary.add_scalar("x", 1, 1)
    assert tb.read_scalars(tmp_path)["run"].to_pylist() == ["caf?/train"]
