import bisect
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from tensorboard.compat.proto.summary_pb2 import Summary

from bigdl_tb.format.histogram import Histogram


def bigdl_limits():
    magnitudes = [1e-12]
    while len(magnitudes) < 774:
        magnitudes.append(magnitudes[-1] * 1.1)
    return [-m for m in reversed(magnitudes)] + [0.0] + magnitudes


LIMITS = bigdl_limits()
dtypes = st.sampled_from(["f2", "f4", "f8", ">f4", "i1", "u1", "i8", "u8", "?"])
any_array = dtypes.flatmap(lambda dtype: arrays.arrays(dtype, arrays.array_shapes(min_side=0)))


def check(values):
    encoded = Histogram.of(values).to_value("h")
    value = Summary.Value.FromString(encoded)
    assert value.SerializeToString() == encoded
    finite = [x for x in map(float, values.ravel()) if math.isfinite(x)]
    expected = {}
    for x in finite:
        index = bisect.bisect_left(LIMITS, x)
        limit = LIMITS[index] if index < len(LIMITS) else max(finite)
        expected[limit] = expected.get(limit, 0) + 1
    stored = value.histo
    assert {k: n for k, n in zip(stored.bucket_limit, stored.bucket, strict=True) if n} == expected
    assert stored.num == len(finite)
    assert (stored.min, stored.max) == (min(finite, default=0), max(finite, default=0))
    left_out = values.size - len(finite)
    assert value.node_name == (f"non_finite={left_out}" if left_out else "")
    return stored


@given(any_array)
def test_any_numbers_fall_in_bigdls_buckets(values):
    check(values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_at_and_beside_every_limit(dtype):
    limits = np.array(LIMITS, dtype)
    check(np.concatenate([np.nextafter(limits, dtype(d)) for d in (-np.inf, np.inf)] + [limits]))


@pytest.mark.parametrize("values", [[], [math.nan] * 3, [1e28, -1e28, 3e28], [math.inf, 1, 1e308]])
def test_awkward_values(values):
    check(np.array(values))


def test_sums_over_many_chunks():
    values = np.random.default_rng(0).normal(1, 2, 100_000).astype(np.float32)
    stored, wide = check(values), values.astype(np.float64)
    assert (stored.sum, stored.sum_squares) == pytest.approx((wide.sum(), wide @ wide), rel=1e-12)


def test_an_empty_bucket_stands_before_each_run_of_full_ones():
    stored = check(np.array([1.0, 100.0]))
    assert list(stored.bucket) == [0, 1, 0, 1]
    assert stored.bucket_limit[3] / stored.bucket_limit[2] == pytest.approx(1.1)


@given(st.lists(arrays.arrays("f4", st.integers(0, 20)), min_size=1, max_size=5))
def test_merging_equals_one_histogram_of_everything(parts):
    merged = Histogram.merge([Histogram.of(part) for part in parts]).to_json()
    whole = Histogram.of(np.concatenate(parts)).to_json()
    assert merged[:4] == whole[:4]
    assert merged[5:] == pytest.approx(whole[5:])
