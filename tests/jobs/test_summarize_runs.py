from math import nan

import pyarrow.parquet as pq
import pytest

from summarize_runs import RankingError, parse_args, rank_runs, summarize
from tests.spark.logs import write
from tests.support import scalar_event

CURVES = {"a": [1.0, 4.0, 2.0], "b": [3.0, 0.5, 3.0], "broke": [4.0, 4.0, nan], "nan": [nan]}


@pytest.fixture
def job(spark, tmp_path):
    for run, values in {**CURVES, "a/executors/1700000000.host.7": [9.0]}.items():
        events = [scalar_event("top, 1", value, step) for step, value in enumerate(values)]
        write(tmp_path / "logs" / run, 0, [*events, scalar_event("Loss", 7.0, 9)])

    def job(tag, folder="logs"):
        options = ["--tag", tag, "--better", "Higher", "--output", str(tmp_path / "out")]
        summarize(spark, parse_args([str(tmp_path / folder), *options]))

    return job


def test_the_ranking_is_printed_and_written(job, tmp_path, capsys):
    job("top, 1")
    table = pq.read_table(tmp_path / "out", columns=["rank", "run", "step", "points"])
    assert [tuple(row.values()) for row in table.to_pylist()] == [
        (1, "a", 1, 3),
        (1, "broke", 0, 3),
        (3, "b", 0, 3),
        (4, "nan", 0, 1),
    ]
    printed = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert printed[2:6] == ["1 4 1 a", "1 4 0 broke", "3 3 0 b", "4 nan 0 nan"]


@pytest.mark.parametrize(
    ("by", "better", "expected"),
    [
        ("best", "lower", [(1, "b", 1), (2, "a", 0), (3, "broke", 0), (4, "nan", 0)]),
        ("last", "higher", [(1, "b", 2), (2, "a", 2), (3, "broke", 2), (3, "nan", 0)]),
    ],
)
def test_nan_comes_last_in_any_order(spark, by, better, expected):
    rows = [
        f"('{run}', 't', {step}, double('{value}'), 1d)"
        for run, values in CURVES.items()
        for step, value in enumerate(values)
    ]
    points = spark.sql(f"VALUES {', '.join(rows)}").toDF("run", "tag", "step", "value", "wall_time")
    assert [(r["rank"], r.run, r.step) for r in rank_runs(points, by, better).collect()] == expected


def test_bad_input_gets_a_message(job, tmp_path):
    with pytest.raises(RankingError, match=r"no run has the tag 'Top'. The tags are 'top, 1', 'Lo"):
        job("Top")
    with pytest.raises(RankingError, match=r"^\S+/typo does not exist$"):
        job("Loss", "typo")
    (tmp_path / "out").mkdir()
    with pytest.raises(RankingError, match="out already exists"):
        job("Loss")
