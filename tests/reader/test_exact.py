"""Our readers give the whole of a large number, and TensorBoard's the float32."""

import json

import numpy as np
import pyarrow.parquet
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from bigdl_tb.format.scalars import exact_value
from tests.reader.readers import SCALARS, command, listed, write
from tests.support import curve, rust_curve

pytestmark = pytest.mark.filterwarnings("error::bigdl_tb.CorruptLogWarning")

ROWS = 123_456_789
# Enough of one shape for the decoder's fast path, with plain values among them.
NUMBERS = [0.5, 2**24 + 1, -(2**53) + 1, 2**30, 1e9 + 0.25, *range(ROWS - 200, ROWS + 1)]


def event(step, value):
    return Event(wall_time=1.0, step=step, summary=Summary(value=[value]))


def noted(number):
    return Summary.Value.FromString(exact_value("x", number))


@pytest.fixture
def folder(tmp_path):
    events = [event(step, noted(number)) for step, number in enumerate(NUMBERS)]
    return write(tmp_path / "app/train", 0, events).parent


@pytest.mark.parametrize("reader", SCALARS)
def test_our_readers_give_every_unit(folder, reader):
    assert SCALARS[reader](folder) == list(enumerate(NUMBERS))


def test_tensorboard_gets_the_float32(folder):
    singles = list(enumerate(np.array(NUMBERS, np.float32).tolist()))
    assert singles[-1][1] == 123_456_792
    assert curve(folder, "x") == singles
    assert rust_curve(folder, ".", "x") == singles


def test_commands_print_every_unit(folder, tmp_path):
    assert listed(folder)["x"][-1] == ROWS
    assert command("ls", folder).split()[-1] == command("tail", folder).split()[-1] == "123456789"
    lines = command("export", folder, "--format=jsonl").splitlines()
    assert [json.loads(line)["value"] for line in lines] == NUMBERS
    command("export", folder, "-o", tmp_path / "x.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "x.parquet")["value"].to_pylist() == NUMBERS


def test_compaction_keeps_every_unit(folder):
    write(folder, 1, [])
    command("compact", folder, "--force")
    assert SCALARS["read_scalars"](folder) == list(enumerate(NUMBERS))


@pytest.mark.parametrize("note", ["exact=123456789.0", "exact=", "exact=nan", "exact=1e300", "n"])
@pytest.mark.parametrize("stored", [2.0, np.inf])
def test_a_note_that_disagrees_with_its_value_is_ignored(tmp_path, note, stored):
    value = Summary.Value(tag="x", simple_value=stored, node_name=note)
    events = [event(step, value) for step in range(1, 100)]
    write(tmp_path, 0, [*events, event(100, noted(ROWS))])
    assert SCALARS["read_scalars"](tmp_path) == [*((n, stored) for n in range(1, 100)), (100, ROWS)]
