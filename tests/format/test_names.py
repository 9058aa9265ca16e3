import time

from hypothesis import given
from hypothesis import strategies as st

from bigdl_tb.format.names import hostname, is_ours, next_name

NOW = int(time.time())
names = st.builds(
    "bigdl.tfevents.{}.{}{}".format,
    st.integers(NOW - 5, NOW + 10_000),
    st.sampled_from([hostname(), hostname() + ".a", "a", "zz.example"]),
    st.sampled_from(["", ".000000.1-0000aaaa", ".000007.9-ffffffff.v2", ".999999.1-00000000"]),
)


@given(st.lists(names))
def test_a_new_name_sorts_last(existing):
    for _ in range(3):
        name = next_name(existing)
        assert is_ours(name)
        assert all(name > other for other in existing)
        existing.append(name)
