"""Values that are tensors with plugin metadata, each as a serialized `Summary.Value`."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.format.checks import check_array, check_positive, check_text
from bigdl_tb.format.scalars import scalar_value
from bigdl_tb.format.wire import nested, single, varint

_FLOAT, _DOUBLE, _STRING = 1, 2, 7  # TensorFlow's type numbers
_MAX_THRESHOLDS = 127  # as in torch and tensorboardX


def metadata(plugin: str, content: bytes = b"", *, title: str = "", description: str = "") -> bytes:
    """The `metadata` field."""
    fields = nested(1, nested(1, plugin.encode()) + (nested(2, content) if content else b""))
    for field, name, text in ((2, "display_name", title), (3, "description", description)):
        if check_text(text, name):
            fields += nested(field, text.encode())
    return nested(9, fields)


def array_value(tag: str, array: NDArray[Any], described: bytes) -> bytes:
    """For float32 or float64."""
    kind = _FLOAT if array.itemsize == 4 else _DOUBLE
    content = nested(4, array.astype(f"<f{array.itemsize}").tobytes()) if array.size else b""
    return _value(tag, kind, array.shape, content, described)


def strings_value(tag: str, string: bytes, shape: tuple[int, ...], described: bytes) -> bytes:
    return _value(tag, _STRING, shape, nested(8, string), described)


def described_scalar(
    tag: str, number: float, bits: int | None, title: str = "", description: str = ""
) -> bytes:
    """A tensor of 32 or 64 bits; with None, a `simple_value`."""
    described = metadata("scalars", title=title, description=description)
    if bits is None:
        return scalar_value(tag, number) + described
    if bits == 32:
        return _value(tag, _FLOAT, (), nested(5, single(number)), described)
    return _value(tag, _DOUBLE, (), nested(6, struct.pack("<d", number)), described)


def text_value(tag: str, text: Any) -> bytes:
    return strings_value(tag, check_text(text, "text").encode(), (1,), metadata("text"))


def pr_curve_value(tag: str, labels: Any, predictions: Any, thresholds: Any, weights: Any) -> bytes:
    count = min(check_positive(thresholds, "num_thresholds"), _MAX_THRESHOLDS)
    labels, predictions = check_array(labels, "labels"), check_array(predictions, "predictions")
    weights = check_array(1.0 if weights is None else weights, "weights")
    if labels.size != predictions.size or weights.size not in (1, labels.size):
        raise ValueError("labels, predictions and weights must have as many values each")
    for name, array in (("labels", labels), ("predictions", predictions)):
        if not ((array >= 0) & (array <= 1)).all():
            raise ValueError(f"{name} must lie between 0 and 1")
    scaled = predictions.ravel() if predictions.dtype.kind == "f" else predictions.ravel() * 1.0
    passed, truth = (scaled * (count - 1)).astype(np.intp), labels.ravel().astype(np.float64)
    hits, false_alarms = (
        np.bincount(passed, share * weights.ravel(), count)[::-1].cumsum()[::-1]
        for share in (truth, 1 - truth)
    )
    return raw_pr_curve_value(tag, hits, false_alarms)


def raw_pr_curve_value(tag: str, hits: NDArray[Any], false_alarms: NDArray[Any]) -> bytes:
    """From the weight of each class at each threshold, and above it."""
    precision = hits / np.maximum(hits + false_alarms, 1e-7)
    rows = [hits, false_alarms, false_alarms[0] - false_alarms, hits[0] - hits, precision]
    curve = np.array([*rows, hits / max(hits[0], 1e-7)], np.float32)
    return array_value(tag, curve, metadata("pr_curves", b"\x10" + varint(len(hits))))


def _value(tag: str, kind: int, shape: tuple[int, ...], content: bytes, described: bytes) -> bytes:
    dims = b"".join(nested(2, b"\x08" + varint(size)) for size in shape)
    tensor = bytes([8, kind]) + nested(2, dims) + content
    return nested(1, tag.encode()) + nested(8, tensor) + described
