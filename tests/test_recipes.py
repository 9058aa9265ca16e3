import os
import subprocess
import sys

import bigdl_tb as tb
from tests.recipes import run_recipe
from tests.support import curve


def test_the_readme(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_recipe("README.md", "bigdl_tb")
    assert curve(tmp_path / "logs/example/train", "Loss")[:2] == [(1, 50.5), (2, 25.25)]


def test_from_torch(tmp_path):
    run_recipe("familiar-writers.md", "From torch or tensorboardX", log_dir=tmp_path)
    assert curve(tmp_path, "Loss")[:2] == [(1, 1), (2, 0.5)]
    assert len(curve(tmp_path / "Accuracy/top5", "Accuracy")) == 3
    assert tb.read_hparams(tmp_path)["number"].to_pylist() == [0.1]


def test_from_tfjs_node(tmp_path):
    run_recipe("familiar-writers.md", "From tfjs-node", log_dir=tmp_path)["writer"].close()
    assert curve(tmp_path, "Loss") == [(1, 0.5)]
    assert [count for *_, count in curve(tmp_path, "Weights")[0][1]] == [3, 0, 0, 1]


def test_a_test_in_local_mode(spark, bigdl_run):
    run_recipe("testing.md", "A test in local mode")["test_every_row_is_counted"](spark, bigdl_run)
    bigdl_run.close()
    assert curve(f"{bigdl_run.path}/train", "rows") == [(1, 100)]


def test_the_fixture_is_there_for_any_project_and_costs_nothing_unused(tmp_path):
    (tmp_path / "test_theirs.py").write_text(
        "import sys\n"
        "def test_unused():\n"
        "    assert not {'numpy', 'bigdl_tb.run'} & set(sys.modules)\n"
        "def test_used(bigdl_run):\n"
        "    assert bigdl_run.train.read_scalar('x') == []\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "bigdl_tb"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}  # others' plugins import NumPy
    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    assert "2 passed" in done.stdout, done.stdout


def test_checkpoints(tmp_path):
    for _ in range(2):
        names = run_recipe("checkpoints.md", "Checkpoints", log_dir=tmp_path)
    assert names["weights"]["w"].tolist() == [40] * 4
    assert [step for step, _ in curve(tmp_path / "app/train", "Loss")] == list(range(1, 41))


def test_a_summary_for_each_trial(spark, tmp_path):
    run_recipe("aggregation.md", "Summaries", spark=spark, log_dir=tmp_path)
    assert curve(tmp_path / "search/trials/lr=0.5", "Loss")[:3] == [(0, 1), (1, 0.5), (2, 0.25)]
    assert sorted(tb.read_hparams(tmp_path / "search/trials")["number"].to_pylist()) == [
        0.01,
        0.1,
        0.5,
    ]


def test_nights_in_any_order(tmp_path):
    run_recipe("aggregation.md", "Running again in one folder", log_dir=tmp_path)
    assert curve(tmp_path / "nightly/train", "rows") == [(20260100 + n, n) for n in (1, 2, 3)]
