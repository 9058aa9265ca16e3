"""The tutorial and the demo, where this environment is not on PATH."""

import os
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score

from tests.support import curve

pytestmark = pytest.mark.slow


@pytest.fixture
def command(tmp_path, monkeypatch):
    folders = os.environ["PATH"].split(os.pathsep)
    others = [each for each in folders if Path(each) != Path(sys.executable).parent]
    monkeypatch.setenv("PATH", os.pathsep.join(others))
    monkeypatch.delenv("PYSPARK_PYTHON")
    program = [sys.executable, "-m", "bigdl_tb"]
    return lambda *args: subprocess.run(
        [*program, *args], cwd=tmp_path, capture_output=True, text=True, check=False
    )


def test_the_tutorial(tmp_path, command):
    assert command("demo", "--notebook").returncode == 0
    assert "already here" in command("demo", "--notebook").stderr
    book = nbformat.read(tmp_path / "tutorial.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in book.cells)
    # IPython ignores the failure of a `!` command, which would otherwise show only as missing text.
    book.cells.append(nbformat.v4.new_code_cell("assert _exit_code == 0, _exit_code"))
    nbclient.execute(book, cwd=tmp_path, timeout=200)

    outputs = [each for cell in book.cells for each in cell.get("outputs", [])]
    board, chart, findings, history, both = [each.data for each in outputs if "data" in each]
    printed = "".join(each.get("text", "") for each in outputs)
    assert "<iframe" in board["text/html"]
    assert "at step 10" in chart["image/svg+xml"]
    assert "Partition 2 failed once" in findings["text/html"]
    assert "feature store" in findings["text/html"]
    assert "AUC in country=MX fell" in history["text/html"]
    assert "slow/train" in both["image/svg+xml"]
    assert "The same: True" in printed
    assert "validation/tumour/auc" in printed

    features, benign = load_breast_cancer(return_X_y=True)
    order = np.random.default_rng(0).permutation(569)
    x, y, weights = features[order], 1 - benign[order], np.zeros(30)
    x = (x - x[:400].mean(axis=0)) / x[:400].std(axis=0)
    for _ in range(10):
        weights -= 0.5 * x[:400].T @ (1 / (1 + np.exp(-x[:400] @ weights)) - y[:400]) / 400
    auc = roc_auc_score(y[400:], x[400:] @ weights)
    assert curve(tmp_path / "logs/fast/validation", "tumour/auc") == [(10, pytest.approx(auc))]


def test_the_demo(tmp_path, command):
    done = command("demo", "--epochs", "1")
    assert f"bigdl-tb serve {tmp_path}/logs/classifier" in done.stdout, done.stderr
    assert curve(tmp_path / "logs/classifier/validation", "Top1Accuracy")[0][1] > 0.5
    assert "AUC in country=MX fell" in command("report", "logs/clicks").stdout


def test_the_demo_without_java(command, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", "/no/java")
    assert "needs Java 17" in command("demo").stderr
