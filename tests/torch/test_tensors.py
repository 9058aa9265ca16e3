"""Tensors as values, and our SummaryWriter beside torch's."""

import numpy as np
import pytest
import torch
from torch.utils import tensorboard as theirs

import bigdl_tb as tb
from tests.support import curve
from tests.writer.test_summary_writer import assert_same, every_call, loaded

TYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
NUMBERS = [-1.5, 0.25, 0.25, 3.0]  # exact in every type


def log_tensors(log, dtype, **options):
    weights = torch.tensor(NUMBERS, dtype=dtype, requires_grad=True)
    log.add_scalar("x", weights.sum(), torch.tensor(2**53 + 1), **options)
    log.add_histogram("h", torch.nn.Parameter(weights.reshape(2, 2)).T, torch.tensor(3).int())


def assert_logged(folder, value):
    assert curve(folder, "x") == [(2**53 + 1, value)]
    [row] = tb.read_histograms(folder).to_pylist()
    assert [row[name] for name in ("step", "num", "min", "max", "sum")] == [3, 4, -1.5, 3, 2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("kind", [tb.TrainSummary, tb.ValidationSummary])
def test_summaries(tmp_path, kind, dtype):
    with kind(tmp_path, "app") as summary:
        log_tensors(summary, dtype)
        series = torch.tensor(NUMBERS, dtype=dtype, requires_grad=True)
        summary.add_series("series", series, torch.arange(4))
    [folder] = (tmp_path / "app").iterdir()
    assert_logged(folder, 2)
    assert curve(folder, "series") == list(enumerate(NUMBERS))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", TYPES)
def test_task_blocks(tmp_path, dtype):
    with tb.Run(tmp_path, "app") as run:
        with run.task(key=torch.tensor(0), parts=torch.tensor(2)) as log:
            log_tensors(log, dtype, weight=torch.tensor(3, dtype=dtype))
        with run.task(key=torch.tensor(1), parts=torch.tensor(2)) as log:
            log.add_scalar("x", torch.tensor([True]), 2**53 + 1, weight=torch.tensor(1))
    assert_logged(tmp_path / "app/train", np.average([2, 1], weights=[3, 1]))


@pytest.mark.parametrize(
    ("value", "step", "text"),
    [
        (torch.ones(2), 1, "one number"),
        (torch.tensor(1j), 1, "real"),
        (1, torch.tensor(1.5), "whole number"),
    ],
)
def test_bad_tensors_are_refused(tmp_path, value, step, text):
    with (
        tb.TrainSummary(tmp_path, "app") as summary,
        pytest.raises((TypeError, ValueError), match=text),
    ):
        summary.add_scalar("x", value, step)


def test_tensorboard_finds_what_it_finds_from_torch(tmp_path):
    for name, module in [("ours", tb), ("theirs", theirs)]:
        with module.SummaryWriter(str(tmp_path / name), "c", None, 1, 5, ".x") as writer:
            every_call(writer, torch.as_tensor)
            loss = torch.tensor(0.1, requires_grad=True) * 2
            writer.add_scalar("graph", loss, torch.tensor(7))
            writer.add_scalar("new", loss, 1, new_style=True)
            writer.add_scalar("double", 2.0**24 + 1, 1, new_style=True, double_precision=True)
            writer.add_histogram("h/bfloat16", torch.tensor(NUMBERS, dtype=torch.bfloat16), 1)
            # No bool: torch stores it as a number, and we keep it, as tensorboardX does.
            writer.add_hparams({"rate": 0.1, "how": "sgd"}, {"m": loss}, None, "trial")
    assert_same(tmp_path / "ours", tmp_path / "theirs")
    assert len({key[2] for key, _ in loaded(tmp_path / "ours")}) == 8
    for name in ("ours", "theirs"):  # exactly, which `assert_same` does not ask
        assert curve(tmp_path / name, "double") == [(1, 2**24 + 1)]
