"""What every back end must do."""

import pickle
import random

import pytest

import bigdl_tb as tb
from bigdl_tb.storage.store import AppendRefusedError
from tests.storage.conftest import BACK_ENDS
from tests.support import curve, scalar_event

pytestmark = [
    pytest.mark.parametrize("place", BACK_ENDS, indirect=True),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def test_what_is_missing(place):
    missing = place.location / "missing"
    store = missing.store
    for call in (store.stat, store.list, store.seal, lambda path: store.read(path, 0, 1)):
        with pytest.raises(FileNotFoundError):
            call(missing.path)
    with pytest.raises(FileNotFoundError):
        list(store.walk(missing.path))
    store.delete(missing.path)
    assert missing.entries() == []


def test_the_life_of_a_file(place):
    top = place.location
    file, store = top / "a b" / "é%20#+=" / "file", top.store
    store.create(file.path, b"0123456789")
    assert store.stat(file.path)[:3] == ("file", 10, False)
    assert [(entry.name, entry.is_dir) for entry in store.list(top.path)] == [("a b", True)]
    walked = {below: [e[:2] for e in files] for below, files in store.walk(top.path) if files}
    assert walked == {"a b/é%20#+=": [("file", 10)]}
    ranges = {(2, 5): b"234", (8, 99): b"89", (3, 3): b"", (10, 20): b"", (15, 20): b""}
    assert {span: store.read(file.path, *span) for span in ranges} == ranges
    with pytest.raises(NotADirectoryError):
        store.list(file.path)

    appends = place.grows and not store.has_leases
    if appends:
        store.append(file.path, b"ab")
        with pytest.raises(FileExistsError):
            store.create(file.path, b"other")
    else:
        with pytest.raises(AppendRefusedError):
            store.append(file.path, b"ab")
    expected = b"0123456789ab" if appends else b"0123456789"
    assert (store.seal(file.path), file.read()) == (len(expected), expected)

    large = random.Random(0).randbytes(2_200_000)  # more than one stripe
    store.put(file.path, [b"new", memoryview(large)])
    assert file.read() == b"new" + large
    assert [entry.name for entry in file.parent.entries()] == ["file"]
    store.delete(file.path)
    assert file.parent.entries() == []


def test_each_flush_can_be_read_in_order(place):
    with tb.EventWriter(place.uri, storage_options=place.options) as writer:
        for step in range(3):
            writer.add_event(scalar_event("Loss", step / 2, step))
            writer.flush()
            table = tb.read_scalars(place.uri, storage_options=place.options)
            assert table["value"].to_pylist() == [each / 2 for each in range(step + 1)]
    assert writer.stats.retries == 0
    assert curve(copy := place.copy(), "Loss") == [(0, 0), (1, 0.5), (2, 1)]
    assert len(list(copy.iterdir())) == (1 if place.grows else 4)


def test_a_run(place):
    with tb.Run(place.uri, "app", on_error="raise", storage_options=place.options) as run:
        on_worker = pickle.loads(pickle.dumps(run))
        for key, weight in enumerate([1, 3]):
            with on_worker.task(key=key) as log:
                for step in (1, 2):
                    log.add_scalar("Loss", step + 4 * key, step, weight=weight)
    assert curve(place.copy() / "app" / "train", "Loss") == [(1, 4), (2, 5)]
    assert [row[:2] for row in run.train.read_scalar("Loss")] == [[1, 4], [2, 5]]
