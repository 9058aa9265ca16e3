"""Whatever the order of arrival and the retries, the points are those of one process."""

import os
import random
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.compat.proto.summary_pb2 import Summary

import bigdl_tb as tb
from bigdl_tb.format.events import file_header
from bigdl_tb.format.records import encode_record
from bigdl_tb.run import reducer as limits
from bigdl_tb.run.reducer import Reducer
from tests.run.histories import history, record, shown
from tests.support import curve, rust_curve, stored_events

SCALE = int(os.environ.get("BIGDL_TB_TEST_SCALE", "1"))  # for a longer search
seeds = st.integers(0, 2**32).map(random.Random)
sizes = st.sampled_from([0, 10, 40, 10**6])


def arrive(run, each):
    """Append a record to a worker's file, as that worker would."""
    folder = Path(run.path, "executors", f"9999999999.host.{each.attempt[1] % 3}")
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "bigdl.tfevents.9999999999.host", "ab") as file:
        file.write((b"" if file.tell() else file_header()) + encode_record(each))


def standing(folder):
    """Tag, step and value of the points that no resume has superseded."""
    points = []
    for event in stored_events(folder):
        if event.HasField("session_log"):
            points = [point for point in points if point[1] < event.step]
        points += [(value.tag, event.step, shown(value)) for value in event.summary.value]
    return points


@settings(max_examples=400 * SCALE)
@given(seeds, sizes, sizes)
def test_each_point_is_right_or_corrected_or_marked_to_be_read_again(seed, pending, remembered):
    records, expected = history(seed)
    reducer, points, marks = Reducer(lambda text: None), [], {}
    with mock.patch.multiple(limits, MAX_PENDING=pending, MAX_REMEMBERED=remembered):
        for each in records:
            reducer.add(each)
            points += reducer.shed()
            if seed.random() < 0.2:
                points += reducer.settle(marks if seed.random() < 0.7 else None)
                marks = reducer.ready()
            if seed.random() < 0.1:
                for series in reducer.series.values():
                    series.preview()
        points += reducer.settle()
    found = {point[:3]: point for point in points}
    for key, series in reducer.series.items():
        steps = [point.step for point in points if point[:2] == key]
        assert steps == sorted(set(steps))
        found |= {(*key, step): point for step, point in series.corrections().items()}
        if series.stale:
            assert remembered < 10**6
            for step in range(series.stale[0], series.stale[1] + 1):
                found.pop((*key, step), None)
                expected.pop((*key, step), None)
    assert {
        k: shown(Summary.Value.FromString(p.encode())) for k, p in found.items() if p
    } == expected
    assert not reducer.lost_records
    assert reducer.unfinished() == []


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=25 * SCALE)
@given(seeds, sizes, sizes)
def test_a_closed_run_holds_numpys_points_and_the_drivers_own(seed, pending, remembered):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.multiple(limits, MAX_PENDING=pending, MAX_REMEMBERED=remembered),
    ):
        with tb.Run(folder, "app", on_error="raise") as run:
            records, expected = history(seed, run._spec.id)
            polls = seed.sample(range(len(records)), min(len(records), 6))
            for index, each in enumerate(records):
                arrive(run, each)
                if index in polls:
                    step = sorted(polls).index(index)
                    run.train.add_scalar("Rate", index, step)
                    expected["train", "Rate", step] = index
                    seed.choice([run.flush, lambda: run.train.read_scalar("mean")])()
        for summary in ("train", "validation"):
            right = [(*key[1:], value) for key, value in expected.items() if key[0] == summary]
            # Sorting by tag alone also checks that each tag's steps are stored in order.
            assert sorted(standing(Path(run.path, summary)), key=lambda p: p[0]) == sorted(right)


def test_a_slow_attempt_that_was_taken_for_killed_is_read_again(monkeypatch):
    monkeypatch.setattr(limits, "MAX_REMEMBERED", 0)
    reducer = Reducer(pytest.fail)
    reducer.add(record(0, 1, [("sum", 1, 1, 1)] * 3, "open", parts=1))
    reducer.add(record(0, 2, [("sum", 1, 1, 1)], "closed"))
    assert [point.value for point in reducer.settle()] == [1]
    reducer.add(record(0, 1, [], serial=1, parts=1))
    assert reducer.series["train", "sum"].stale == (1, 1)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("attempt", "stage", "unfinished"), [(6, 1, 0), (4, 1, 0), (4, 0, 1), (5, 1, 1)]
)
def test_an_open_block_is_unfinished_unless_another_attempt_did_its_work(
    order, attempt, stage, unfinished
):
    reducer = Reducer(pytest.fail)
    pair = [record(0, 5, [], "open", stage=1), record(0, attempt, [], stage=stage, block="other")]
    for each in pair[::order]:
        reducer.add(each)
    assert len(reducer.unfinished()) == unfinished


def test_points_of_a_provisional_block_that_fails_go_from_both_loaders(tmp_path):
    with tb.Run(tmp_path, "app") as run:
        fields = {"run": run._spec.id, "parts": 1}
        arrive(run, record(0, 1, [("sum", 1, 1, 1)], **fields))
        arrive(run, record(0, 2, [("sum", 2, 2, 1), ("sum", 3, 3, 1)], "open", **fields))
        run.flush()
        assert len(curve(f"{run.path}/train", "sum")) == 3
        arrive(run, record(0, 2, [], "failed", serial=1, **fields))
    assert curve(f"{run.path}/train", "sum") == rust_curve(run.path, "train", "sum") == [(1, 1)]
