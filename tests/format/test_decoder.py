"""The fast decoder against the plain one, and both against what was written."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.util.tensor_util import make_tensor_proto

from bigdl_tb.format import decoder, framing
from tests.format.parser_checks import check_decoder


def value(tag, kind, number):
    if kind == "simple":
        return Summary.Value(tag=tag, simple_value=number)
    if kind == "text":
        made = Summary.Value(tag=tag, tensor=make_tensor_proto("abc"))
    elif kind == "int32":
        made = Summary.Value(tag=tag, tensor=make_tensor_proto(int(number > 0)))
    else:
        array = np.array(number, "f8" if kind == "double" else "f4")
        made = Summary.Value(tag=tag, tensor=make_tensor_proto(array))
        if kind == "content":
            made.tensor.ClearField("float_val")
            made.tensor.tensor_content = array.tobytes()
    if kind != "bare":
        made.metadata.plugin_data.plugin_name = "text" if kind == "text" else "scalars"
    return made


KINDS = ["simple", "float", "double", "content", "bare", "int32", "text"]
tags = st.sampled_from(["a", "b", "ab", "Loss", "\0\0\0\0", "é" * 70, "x" * 400])
numbers = st.floats(width=32) | st.sampled_from([0.0, 1234.5677490234375])
values = st.builds(value, tags, st.sampled_from(KINDS), numbers)
steps = (
    st.integers(0, 300) | st.integers(-(2**63), 2**63 - 1) | st.integers(0, 63).map((1).__lshift__)
)
steps = steps.filter(lambda step: step < 2**63)
contents = st.lists(values, min_size=1, max_size=2).map(lambda v: {"summary": Summary(value=v)})
contents |= st.just({"session_log": SessionLog(status=SessionLog.START)})
events = st.builds(lambda t, s, c: Event(wall_time=t, step=s, **c), st.floats(), steps, contents)


@given(st.lists(events, min_size=1, max_size=12), st.randoms(use_true_random=False), st.booleans())
def test_the_fast_path_equals_the_plain_one(kinds, random, filtered):
    def record():
        event = Event.FromString(random.choice(kinds).SerializeToString())
        event.step = random.choice([event.step, 0, 127, 128, 2**56 - 1, 2**56])
        payload = bytearray(event.SerializeToString())
        if random.random() < 0.3:  # perhaps another value, or tag, or no event at all
            payload[random.randrange(len(payload))] = random.randrange(256)
        return framing.frame(bytes(payload))

    buffers = [b"".join(record() for _ in range(40)) for _ in range(2)]
    check_decoder(buffers, {"a", "Loss"} if filtered else None)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_common_scalars_are_read_right_with_few_parsed(kind, monkeypatch):
    numbers = np.random.default_rng(0).normal(size=3000).astype("f4").tolist()
    written = [
        (f"tag {n % 11}", n * 37, number, 1e9 + n) for n, number in enumerate([0.0, *numbers])
    ]
    data = b"".join(
        framing.frame(
            Event(wall_time=t, step=s, summary={"value": [value(tag, kind, x)]}).SerializeToString()
        )
        for tag, s, x, t in written
    )
    parsed, parse = [], decoder.parse_event
    monkeypatch.setattr(decoder, "parse_event", lambda *args: parsed.append(1) or parse(*args))
    reader = decoder.Decoder()
    codes, *columns = reader.decode(data, framing.scan(data)).scalars
    assert list(zip([reader.tags[code] for code in codes], *columns, strict=True)) == written
    assert len(parsed) < 100
