"""`plot`, and how a `Run` displays."""

import re
import threading
from xml.etree import ElementTree

import numpy as np
import pytest

import bigdl_tb as tb
from bigdl_tb.storage.local import LocalStore
from tests.support import stored_scalars

ODD_TAG = "<script>alert(1)</script> & $x$"


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def lines(svg):
    """Each curve's unbroken pieces, as arrays of x and y."""
    return [
        [np.array(re.findall(r"([\d.]+) ([\d.]+)", piece.split("m")[0]), float) for piece in pieces]
        for each in ElementTree.fromstring(svg).findall(".//{*}path[@class='curve']")
        for pieces in [each.get("d").split("M")[1:]]
    ]


def plotted(folder, values, steps):
    with tb.TrainSummary(folder, "app") as summary:
        summary.add_series("x", values, steps)
    return tb.plot(folder)


def test_train_and_validation_are_drawn_and_executors_are_not(tmp_path):
    with tb.Run(tmp_path, "app") as run:
        with run.task() as log:
            for step, value in [(0, 4), (1, 1), (4, 0)]:
                log.add_scalar("Loss", value, step)
        run.validation.add_scalar("Loss", 2, 4)
        run.train.add_scalar(ODD_TAG, 1, 1)
    assert ODD_TAG in texts(tb.plot(tmp_path))
    svg = tb.plot(tmp_path / "app", tags="Loss")
    assert {"train: 0 at step 4", "validation: 2 at step 4"} <= set(texts(svg))
    (train,), (validation,) = lines(svg)
    shares = (np.vstack([train, validation]) - train[0]) / (train[-1] - train[0])
    assert shares.tolist() == [[0, 0], [0.25, 0.75], [1, 1], [1, 0.5]]
    with pytest.raises(ValueError, match=r"no scalars tagged \['loss'\].*'Loss'"):
        tb.plot(tmp_path, "loss")
    with pytest.raises(FileNotFoundError):
        tb.plot(tmp_path / "typo")


def test_an_app_may_be_called_executors(tmp_path):
    with tb.Run(tmp_path, "executors") as run, run.task() as log:
        log.add_scalar("Loss", 4, 1)
    for path, name in (tmp_path, "executors/train"), (run.path, "train"), (run, "train"):
        svg = tb.plot(path, "Loss")
        assert f"{name}: 4 at step 1" in texts(svg)
        assert len(lines(svg)) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "steps", "pieces"),
    [
        ([5], [7], [1]),
        ([np.nan, np.inf], [1, 2], []),
        ([1, 2, np.nan, 3, -np.inf], range(5), [2, 1]),
        ([-3e38, 3e38], [-(2**63), 2**63 - 1], [2]),
        ([1, 1], [2**62, 2**62 + 1], [2]),
    ],
)
def test_odd_curves(tmp_path, values, steps, pieces):
    (line,) = lines(plotted(tmp_path, values, steps))
    assert [len(piece) for piece in line] == pieces


def test_a_million_points_stay_small_and_keep_their_spike(tmp_path):
    values = np.random.default_rng(0).random(10**6)
    values[123_457] = 100
    svg = plotted(tmp_path, values, np.arange(10**6))
    ((line,),) = lines(svg)
    assert len(svg) < 30_000
    spike = line[line[:, 1].argmin(), 0]
    assert (spike - line[0, 0]) / (line[-1, 0] - line[0, 0]) == pytest.approx(0.1235, abs=1e-3)


def test_looking_at_an_open_run_settles_nothing(s3_dir):
    with tb.Run(s3_dir[0], "app", storage_options=s3_dir[1]) as run:
        assert texts(tb.plot(run)) == ["No scalars yet."]
        with run.task(key=0) as log:
            log.add_scalar(ODD_TAG, 1.5, 3)
        assert "train: 1.5 at step 3" in texts(tb.plot(run))
        page = ElementTree.fromstring(f"<div>{run._repr_html_()}</div>")
        assert [cell.text for cell in page.iter("td")] == ["train", ODD_TAG, "3", "1.5"]
        assert not tb.TrainSummary(s3_dir[0], "app", storage_options=s3_dir[1]).read_scalar(ODD_TAG)
    assert "(closed)" in run._repr_html_()


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_displays_in_an_outage(tmp_path, monkeypatch, frozen):
    thaw = threading.Event()

    def fail(*_):
        if frozen:
            thaw.wait()
        raise OSError("disk on fire")

    with tb.Run(tmp_path, "app", on_error="raise") as run:
        run.train.add_scalar("x", 1, 1)
        run.flush()
        with monkeypatch.context() as patch:
            patch.setattr(LocalStore, "list", fail)
            html = run._repr_html_()
        thaw.set()
    assert run.path in html
    assert ("no answer" if frozen else "disk on fire") in html
    assert stored_scalars(tmp_path / "app/train", "x") == [(1, 1)]
