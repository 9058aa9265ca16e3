"""Reading a `Run`, and the one switch for executors' rows, in every reader."""

import csv
import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

import bigdl_tb as tb
from bigdl_tb.storage.location import locate
from tests.reader.readers import HAS_DATA_SOURCE, command
from tests.run.support import log

if HAS_DATA_SOURCE:
    from tests.spark.test_planning import reader_of, rows_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def by_reader(path, executors=None):
    return tb.read_scalars(path, "rows", executors=executors)["value"].to_pylist()


def by_follow(path, executors=None):
    tables = tb.follow(path, "rows", executors=executors, poll_millis=1, idle_millis=5)
    return [value for table in tables for value in table["value"].to_pylist()]


def flags_for(executors):
    return {None: [], True: ["--executors"], False: ["--no-executors"]}[executors]


def by_export(path, executors=None, *more):
    lines = command("export", path, *flags_for(executors), *more).splitlines()
    return [float(row[3]) for row in csv.reader(lines) if row[1] == "rows"]


def by_tail(path, executors=None, *more):
    lines = command("tail", path, "--tag=rows", "--json", *flags_for(executors), *more)
    return [json.loads(line)["value"] for line in lines.splitlines()]


def by_ls(path, executors=None, *more):
    """The least that tells the rows apart: each folder's last value."""
    runs = json.loads(command("ls", path, "--tag=rows", "--json", *flags_for(executors), *more))
    return [tag["last_value"] for run in runs["runs"] for tag in run["tags"]]


def by_source(path, executors=None):
    options = {} if executors is None else {"executors": str(executors)}
    return [row[3] for row in rows_of(reader_of(path, tags="rows", **options))]


WAYS = [by_reader, by_follow, by_export, by_tail, *([by_source] if HAS_DATA_SOURCE else [])]


@pytest.fixture
def counted(tmp_path):
    with tb.Run(tmp_path, "app") as run:
        for count in 3, 4:
            log(run, [(0, count)], tag="rows", reduce="sum", key=count)
        run.train.add_scalar("rate", 0.5, 0)
    return run.path


@pytest.mark.parametrize("read", WAYS)
@pytest.mark.parametrize("is_folded", [False, True])
def test_raw_rows_come_only_when_asked_for(counted, read, is_folded):
    [worker] = Path(counted, "executors").iterdir()
    assert sorted(read(str(next(worker.iterdir())))) == [3, 4]
    if is_folded:
        command("compact", counted, "--fold-executors")
        assert not worker.exists()
    assert read(counted) == read(counted, False) == read(f"{counted}/train") == [7]
    assert sorted(read(counted, True)) == [3, 4, 7]
    assert sorted(read(f"{counted}/executors")) == sorted(read(str(worker))) == [3, 4]


def test_ls_and_plot_choose_alike(counted):
    assert by_ls(counted) == [7]
    assert (by_ls(counted, True), by_ls(f"{counted}/executors")) == ([4, 7], [4])
    assert "executors/" not in tb.plot(counted, "rows")
    assert "executors/" in tb.plot(counted, "rows", executors=True)
    assert "4 at step 0" in tb.plot(f"{counted}/executors", "rows")


@pytest.mark.parametrize("read", [by_export, by_tail])
def test_naming_an_executors_folder_asks_for_its_rows_alone(counted, tmp_path, read):
    shutil.copytree(counted, tmp_path / "other")
    assert read(tmp_path, None, "--run=app") == [7]
    assert sorted(read(tmp_path, None, "--run=app/executors/", "--run=other")) == [3, 4, 7]


@pytest.mark.parametrize("read", WAYS)
def test_the_workers_folders_are_not_even_listed(counted, read, monkeypatch):
    store, listed = type(locate(counted).store), []
    plain = store.list
    monkeypatch.setattr(store, "list", lambda *args: listed.append(args[1]) or plain(*args))
    assert read(counted) == [7]
    assert f"{counted}/train" in listed
    assert not [path for path in listed if path.startswith(f"{counted}/executors/")]


def test_with_only_executors_folders_there_is_neither_a_warning_nor_an_error(tmp_path):
    with tb.SummaryWriter(tmp_path / "app/executors/1700000000.host.7") as writer:
        writer.add_scalar("rows", 3, 0)
    for read in WAYS:
        assert (read(str(tmp_path), True), read(str(tmp_path))) == ([3], [])


def test_every_reader_sees_what_a_live_run_has_logged(tmp_path):
    with tb.Run(tmp_path, "app", flush_millis=600_000) as run:
        assert tb.read_scalars(run).num_rows == 0
        log(run, [(0, 3)], tag="rows")
        assert by_reader(run) == [3]
        log(run, [(1, 4)], tag="rows")
        assert by_follow(run) == [3, 4]
        run.train.add_histogram("h", [1, 2], 0)
        assert tb.read_histograms(run)["sum"].to_pylist() == [3]
        run.train.add_text("t", "hello", 0)
        assert tb.read_text(run)["text"].to_pylist() == ["hello"]
        run.train.add_image("i", np.zeros((3, 3, 3)), 0)
        assert tb.read_images(run)["width"].to_pylist() == [3]
        run.train.add_hparams({"rate": 0.5})
        assert tb.read_hparams(run)["number"].to_pylist() == [0.5]
        assert by_reader(pickle.loads(pickle.dumps(run))) == [3, 4]
    assert by_reader(run) == [3, 4]
    with pytest.raises(TypeError, match="executors must be True or False"):
        tb.read_scalars(run, executors="false")
    with pytest.raises(ValueError, match="its own storage_options"):
        tb.read_scalars(run, storage_options={"anon": True})


def test_a_run_brings_its_storage_options(s3_dir):
    uri, options = s3_dir
    with tb.Run(uri, "app", storage_options=options) as run:
        log(run, [(0, 3)], tag="rows")
        assert by_reader(run) == by_follow(run) == [3]


def test_export_gives_the_other_kinds_and_keeps_text_from_running(tmp_path):
    logs, note = tmp_path / "logs", '=1+1, "so"\nit goes'
    with tb.SummaryWriter(logs) as writer:
        writer.add_histogram("h", [1.0, 2.0, 6.0], 3)
        writer.add_text("note", note, 4)
        writer.add_hparams({"@rate": -0.5, "how": "+sgd"}, {}, run_name="trial")

    def cells(kind, *flags):
        return list(csv.DictReader(io.StringIO(command("export", logs, "--kind", kind, *flags))))

    [histogram] = cells("Histograms")
    assert (histogram["sum"], sum(json.loads(histogram["counts"]))) == ("9", 3)
    assert [row["text"] for row in cells("text")] == [f"'{note}"]
    assert [(row["name"], row["value"], row["number"]) for row in cells("hparams")] == [
        ("'@rate", "'-0.5", "-0.5"),
        ("how", "'+sgd", ""),
    ]
    assert [row["name"] for row in cells("hparams", "--tag=how")] == ["how"]
    for kind in "histograms", "text", "hparams":
        rows = getattr(tb, f"read_{kind}")(logs).to_pylist()
        command("export", logs, "--kind", kind, "-o", tmp_path / "a.parquet")
        assert parquet.read_table(tmp_path / "a.parquet").to_pylist() == rows
        lines = command("export", logs, "--kind", kind, "--format=jsonl").splitlines()
        assert list(map(json.loads, lines)) == rows
