"""Records whose CRCs hold but whose content is wrong, of the kinds that the fuzzer has found."""

import json

import pytest

from bigdl_tb.format.records import decode_record

HISTOGRAM = [[1065, 1073], [1, 1], 1.0, 2.0, 3.0, 5.0, 0]
SOUND = {
    "version": 1,
    "run": "r",
    "block": "b",
    "summary": "train",
    "share": 0,
    "attempt": [1.5, 2],
    "started": 1.0,
    "time": 2.0,
    "values": [["h", 1, "histogram", 1, 1.0, HISTOGRAM, 2.0]],
    "a field of a later release": 1,
}


def test_a_sound_record_is_read():
    assert decode_record(json.dumps(SOUND).encode()).values[0][5].sum == 3


@pytest.mark.parametrize(
    "change",
    [
        {"values": [["h", 1, "hisxogram", 1, 1.0, HISTOGRAM, 2.0]]},
        {"values": [["h", 1, "histogram", 1, 1.0, [[9999], [1], *HISTOGRAM[2:]], 2.0]]},
        {"values": [["h", 1, "histogram", 1, 1.0, [[1, 2], [1, 2, 3], *HISTOGRAM[2:]], 2.0]]},
        {"values": [["x", 1, "mean", 1, 0.0, 1.0, 2.0]]},
        {"values": [["x", 1.5, "mean", 1, 1.0, 1.0, 2.0]]},
        {"values": [["x", 1, "sum", 1, 1.0, None, 2.0]]},
        {"values": [["\ud800", 1, "sum", 1, 1.0, 1.0, 2.0]]},
        {"summary": "../train"},
        {"share": [1]},
        {"parts": "2"},
        {"attempt": [1.5]},
        {"version": 2},
    ],
)
def test_a_malformed_record_is_refused_and_cannot_stop_the_driver(change):
    with pytest.raises(ValueError, match=r"malformed|histogram|Unicode|upgrade"):
        decode_record(json.dumps(SOUND | change).encode())
