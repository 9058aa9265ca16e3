"""What the first release stored, and manifests of other releases."""

import json
import shutil

import numpy as np
import pytest

import bigdl_tb as tb
from tests.board.test_tab import loaded, open_tab
from tests.run.support import assert_shown, log
from tests.support import FIRST_RELEASE, curve, stored_events

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LOSS = [(step, np.average([step, step + 4], weights=[1, 3])) for step in (1, 2, 3)]
ROWS = [(step, 40) for step in (1, 2, 3)]


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIRST_RELEASE, tmp_path / "old")


def histograms(folder):
    values = [(e.step, v) for e in stored_events(folder) for v in e.summary.value]
    return [(step, v.histo.num, v.histo.sum, v.histo.max) for step, v in values if v.histo.num]


def test_it_opens_and_needs_no_rebuilding(old, cli):
    assert "written" not in cli("aggregate", old / "digits").stdout
    with tb.Run(old, "digits") as run:
        assert [tuple(row[:2]) for row in run.train.read_scalar("Loss")] == LOSS
    assert_shown(run.path, "train", Loss=LOSS)


def test_it_is_rebuilt_from_nothing(old, cli):
    for name in ("train", "validation"):
        shutil.rmtree(old / "digits" / name)
    cli("aggregate", old / "digits")
    assert_shown(old / "digits", "train", Loss=LOSS, Rows=ROWS)
    assert curve(old / "digits/validation", "Loss") == [(3, 7)]
    assert histograms(old / "digits/train") == [(s, 4, 2 * s + 1, s) for s in (1, 2, 3)]
    cli("aggregate", old / "killed")
    assert_shown(old / "killed", "train", Loss=[(1, 2), (2, 3)])


def test_it_resumes(old, cli):
    with tb.Run(old, "digits", resume_step=3) as run:
        log(run, [(3, 0), (4, 1)])
        log(run, [(3, 9)], tag="Rows", reduce="sum")
    for _ in range(2):
        assert_shown(run.path, "train", Loss=[*LOSS[:2], (3, 0), (4, 1)], Rows=[*ROWS[:2], (3, 9)])
        shutil.rmtree(old / "digits/train")
        cli("aggregate", run.path)


def test_it_shows_in_the_tab(old):
    found = loaded(open_tab(old)[1], job="digits", summary="train", tag="Loss")
    assert [(int(step), value) for step, value, *_ in found["curve"]["points"]] == LOSS
    assert len(found["attempts"]) == 7


def test_its_checkpoint_restores(old):
    step, arrays = tb.Checkpoints(old / "checkpoints").restore()
    assert (step, arrays["w"].tolist()) == (3, [0, 1, 2, 3])


def change_manifest(folder, *without, **fields):
    [file] = (folder / "runs").iterdir()
    stored = json.loads(file.read_text()) | fields
    file.write_text(json.dumps({name: x for name, x in stored.items() if name not in without}))
    return file


def test_a_manifest_may_have_unknown_fields_and_lack_optional_ones(old, cli):
    change_manifest(old / "killed", "resumes", "seen", "closed", status={"of": "a later release"})
    cli("aggregate", old / "killed")
    assert curve(old / "killed/train", "Loss") == [(1, 2), (2, 3)]
    assert loaded(open_tab(old)[1], job="killed")["curve"]["points"]


@pytest.mark.parametrize(
    ("without", "fields"),
    [
        (["id"], {}),
        (["started"], {}),
        ([], {"version": 99}),
        ([], {"started": "today"}),
        ([], {"seen": None}),
        ([], {"resumes": {"../other": 1}}),
    ],
)
def test_an_unusable_manifest_is_named_and_does_not_stop_a_new_run(old, cli, without, fields):
    file = change_manifest(old / "killed", *without, **fields)
    assert f"cannot read {file}" in cli("aggregate", old / "killed", status=1).stderr
    with tb.Run(old, "killed") as run:
        log(run, [(5, 5)])
    assert curve(old / "killed/train", "Loss") == [(5, 5)]
