import pytest
from hypothesis import given
from hypothesis import strategies as st

from bigdl_tb.format import fast_scan, framing
from tests.format.parser_checks import check_scan, payloads
from tests.support import framed

plain_payloads = st.binary(min_size=1, max_size=60) | st.integers(1, 40).map(bytes)
any_payloads = plain_payloads | st.just(b"") | plain_payloads.map(framed)


@pytest.fixture(autouse=True, scope="module")
def fast_for_any_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fast_scan, "LEAST_BYTES", 12)
        yield


@given(st.lists(any_payloads))
def test_framing_is_tensorboards_and_a_sound_buffer_needs_no_plain_scan(written):
    data = b"".join(map(framed, written))
    assert b"".join(map(framing.frame, written)) == data
    with pytest.MonkeyPatch.context() as patch:
        if data:
            patch.delattr(framing, "scan")
        assert payloads(data, fast_scan.scan(data)) == written


def test_records_on_either_side_of_64_kib():
    written = [b"a" * size for size in (5, 65535, 65536, 7, 200_000, 9)]
    data = b"".join(map(framing.frame, written))
    assert payloads(data, fast_scan.scan(data)) == written


@given(st.lists(plain_payloads, min_size=1), st.data())
def test_flipped_bytes_cost_their_own_records_only(written, draw):
    records = [bytearray(framed(payload)) for payload in written]
    damaged = draw.draw(st.sets(st.integers(0, len(written) - 1)))
    for record in map(records.__getitem__, damaged):
        record[draw.draw(st.integers(0, len(record) - 1))] ^= draw.draw(st.integers(1, 255))
    data = b"".join(records)
    sound = [payload for index, payload in enumerate(written) if index not in damaged]
    assert payloads(data, check_scan(data, final=True)) == sound


pieces = st.binary() | st.builds(lambda p, n: framed(p)[:n], any_payloads, st.integers(0, 150))


@given(st.lists(pieces).map(b"".join), st.booleans())
def test_any_bytes(data, final):
    check_scan(data, final=final)
