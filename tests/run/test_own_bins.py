import re

import numpy as np
import pytest

import bigdl_tb as tb
from tests.recipes import run_recipe
from tests.run.support import on_worker, warned
from tests.support import curve

EDGES = [2010, 2020, 2030, 2040]


@pytest.fixture
def run(tmp_path):
    with tb.Run(tmp_path, "app") as run:
        yield run


def test_blocks_add_up_to_what_the_driver_and_numpy_count(run):
    years = np.random.default_rng(0).integers(2000, 2050, 1000)
    values = np.r_[years, np.nan, np.inf, -np.inf]
    run.train.add_histogram("driver", values, 1, bins=EDGES)
    for key, part in enumerate([[], *np.array_split(values, 3)]):
        with run.task(key=key) as log:
            log.add_histogram("blocks", part, 1, bins=np.array(EDGES, "f4") if key else EDGES)
    run.close()
    counts = [sum(years < 2010), *np.histogram(years, EDGES)[0], sum(years > 2040)]
    rows = tb.read_histograms(f"{run.path}/train").to_pylist()
    found = [(r["limits"], r["counts"], r["sum"], r["non_finite"]) for r in rows]
    assert found == [([*EDGES, 2049], counts, years.sum(), 3)] * 2
    assert [count for *_, count in curve(f"{run.path}/train", "blocks")[0][1]] == counts


@pytest.mark.parametrize(
    ("bins", "text"),
    [
        ([1, 3, 3], "must rise, and [1, 3, 3] do not"),
        ([*range(500), 7], "498, 499, 7] (501 edges) do not"),
        ([0, np.inf], "must be finite, not [0, inf]"),
        ([1], "edges, not [1]"),
        (30, "a list of edges"),
        ("auto", "a list of edges"),
    ],
)
def test_bad_edges(run, bins, text):
    with run.task() as log:
        for target in (log, run.train):
            with pytest.raises(ValueError, match=f"tag 'year' .*{re.escape(text)}"):
                target.add_histogram("year", [1], 1, bins=bins)


def test_workers_that_disagree(run, recwarn):
    with run.task(key=0) as log:
        log.add_histogram("year", [1], 1, bins=[0, 2])
        with pytest.raises(ValueError, match=r"'year' already has the bins \[0, 2\], .* default"):
            log.add_histogram("year", [1], 1)
    run.flush()
    on_worker(run, "with run.task(key=1) as log: log.add_histogram('year', [1], 1, bins=[0, 3])")
    run.close()
    [text] = warned(recwarn)
    assert "'year' at step 1: workers give it the bins [0, 2], and some the bins [0, 3]" in text


def test_the_example(tmp_path):
    run_recipe("drift.md", "Histograms on your own edges", log_dir=tmp_path)
    counts = tb.read_histograms(tmp_path / "years/train")["counts"].to_pylist()
    assert sorted(counts) == [[0, 0, 2, 0, 1], [1, 1, 0, 1, 0]]
