import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.summary.writer.record_writer import RecordWriter

from bigdl_tb.format.scalars import encode_columns, encode_scalar, encode_scalars
from tests.support import scalar_event

tags = st.text(min_size=1, max_size=8) | st.text("ab", min_size=100, max_size=140)
steps = st.integers(-(2**63), 2**63 - 1) | st.sampled_from([0, 1, 127, 128, 16383, 16384, -1])
points = st.tuples(tags, st.floats(allow_nan=False), steps, st.floats(1, 4e9))


def by_tensorboard(points):
    out = io.BytesIO()
    writer = RecordWriter(out)
    for tag, value, step, wall_time in points:
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
        writer.write(scalar_event(tag, value, step, wall_time).SerializeToString())
    return out.getvalue()


@given(points)
def test_one_scalar_has_the_bytes_that_tensorboard_writes(point):
    assert encode_scalar(*point) == by_tensorboard([point])


@given(st.lists(points, min_size=1, max_size=30))
def test_the_matrix_has_the_bytes_that_tensorboard_writes(points):
    names, values, steps, times = zip(*points, strict=True)
    distinct = sorted(set(names))
    codes = np.array([distinct.index(name) for name in names])
    encoded = encode_columns(distinct, codes, np.array(values), np.array(steps), np.array(times))
    assert encoded == by_tensorboard(points)


@pytest.mark.parametrize("names", [["Loss"], ["Loss", "Rate"], ["Loss", "Throughput", "é"]])
@pytest.mark.parametrize("first", [-20, 200, 16000])
def test_a_large_batch_keeps_its_order(names, first):
    points = [(names[i % len(names)], i / 7, first + i, 1.7e9 + i / 1e6) for i in range(900)]
    assert encode_scalars([item for point in points for item in point]) == by_tensorboard(points)
