import bisect
import contextlib
import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from tensorboard.compat.proto.summary_pb2 import Summary

import bigdl_tb as tb
from bigdl_tb.format.histogram import Histogram
from tests.support import curve, stored_events


def bigdl_limits():
    magnitudes = [1e-12]
    while len(magnitudes) < 774:
        magnitudes.append(magnitudes[-1] * 1.1)
    return [-m for m in reversed(magnitudes)] + [0.0] + magnitudes


LIMITS = bigdl_limits()
dtypes = st.sampled_from(["f2", "f4", "f8", ">f4", ">f8", ">i2", "i1", "u1", "i8", "u8", "?"])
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
    merged = Histogram.merge([Histogram.of(part) for part in parts])
    whole = Histogram.of(np.concatenate(parts))
    for field in ("buckets", "counts", "min", "max", "non_finite"):
        np.testing.assert_array_equal(getattr(merged, field), getattr(whole, field))
    assert merged.sum_squares == pytest.approx(whole.sum_squares)


AWKWARD = {
    "empty": np.empty((0, 3)),
    "one number": np.array(3.0),
    "NaN": np.full(3, np.nan),
    "infinite": np.array([np.inf, -np.inf, 1]),
    "1e28": np.array([1e28, -3e28], np.float32),
    "1e308": np.array([1e308, 1e308, -1e308]),
    "tiny": np.array([5e-324, -1e-300, -0.0]),
    "int64": np.array([-(2**63), 2**63 - 1]),
    "uint64": np.array([0, 2**64 - 1], np.uint64),
    "boolean": np.array([True, False, True]),
    "float16": np.array([65504, 65504, 6e-8, np.nan], np.float16),
    "long double": np.array([np.finfo("g").max, np.finfo("g").tiny, 1], "g"),
    "strided": np.arange(60, dtype=np.float32).reshape(6, 10)[::-2, 1::3].T,
    "broadcast": np.broadcast_to(2.5, (4, 5)),
    "big-endian": np.array([1.5, -2, 1e30], ">f8"),
    "unaligned": np.frombuffer(b"x" + np.arange(5.0).tobytes(), offset=1),
}


@pytest.mark.parametrize("shares", [1, 2], ids=["TrainSummary", "run.task"])
def test_any_array_reaches_tensorboard_with_no_warning(tmp_path, shares):
    with warnings.catch_warnings(), np.errstate(all="raise"):
        warnings.simplefilter("error")
        with (tb.TrainSummary if shares == 1 else tb.Run)(tmp_path, "app") as writer:
            for key in range(shares):
                with writer.task(key=key) if shares > 1 else contextlib.nullcontext(writer) as log:
                    for tag, values in AWKWARD.items():
                        log.add_histogram(tag, values, 1)
    stored = {v.tag: v for e in stored_events(tmp_path / "app/train") for v in e.summary.value}
    for tag, values in AWKWARD.items():
        alone, histogram = check(values), stored[tag].histo
        assert list(histogram.bucket) == [shares * count for count in alone.bucket]
        assert (histogram.min, histogram.max) == (alone.min, alone.max)
        left_out = shares * (values.size - int(alone.num))
        assert stored[tag].node_name == (f"non_finite={left_out}" if left_out else "")
        with np.errstate(over="ignore"):  # TensorBoard casts the edges to float32
            [(_, buckets)] = curve(tmp_path / "app/train", tag)
        assert sum(count for _, _, count in buckets) == histogram.num
        assert all(left <= right for left, right, _ in buckets)
