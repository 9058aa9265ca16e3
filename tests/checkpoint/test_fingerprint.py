import json
import shutil
from pathlib import Path

import pytest

from bigdl_tb import monitoring
from bigdl_tb.storage.location import locate

# TensorFlow 2.22.0 saved this for a module of one variable, and gave this singleprint for it.
FIXTURE = Path(__file__).with_name("fingerprint.pb")
SINGLEPRINT = "8445737094063524969/12572367847200978387/8648044917951194027/10093455995293590010"


def test_a_saved_models_fingerprint_is_tensorflows_and_is_left_alone(tmp_path):
    with monitoring.model_write(tmp_path):
        (tmp_path / "saved_model.pb").touch()
        shutil.copy(FIXTURE, tmp_path)
    fingerprint = monitoring.read_fingerprint(tmp_path)
    assert fingerprint.singleprint == SINGLEPRINT
    assert json.loads(fingerprint.to_json()) == {
        "saved_model_checksum": 5472767871678610642,
        "graph_def_program_hash": 8445737094063524969,
        "signature_def_hash": 12572367847200978387,
        "saved_object_graph_hash": 8648044917951194027,
        "checkpoint_hash": 10093455995293590010,
    }
    assert (tmp_path / "fingerprint.pb").read_bytes() == FIXTURE.read_bytes()


def test_a_computed_one_follows_the_content_and_not_the_place(tmp_path, hdfs_dir):
    def model(where, files):
        top = locate(where)
        with monitoring.model_write(where):
            for name, content in files.items():
                top.store.put((top / name).path, [content])
        assert monitoring.read_fingerprint(where) == monitoring.compute_fingerprint(where)
        return monitoring.read_fingerprint(where).singleprint

    files = {"a": b"1", "b/c": b"2"}
    same = {
        model(tmp_path / "1", files),
        model(hdfs_dir, files | {"_SUCCESS": b"", ".a.crc": b"x"}),
    }
    others = {
        model(tmp_path / "1", {"a": b"3"}),
        model(tmp_path / "2", {"a": b"2", "b/c": b"1"}),
        model(tmp_path / "3", {"a": b"1", "b/d": b"2"}),
        model(tmp_path / "one file", {"": b"1"}),
    }
    assert (len(same), len(same | others)) == (1, 5)


def test_path_and_singleprint():
    text = monitoring.path_and_singleprint("hdfs://127.0.0.1:8020/m", "1/2/3/4")
    assert text == "hdfs://127.0.0.1:8020/m:1/2/3/4"
    assert monitoring.parse_path_and_singleprint(text) == ("hdfs://127.0.0.1:8020/m", "1/2/3/4")
    for bad in ("", "path", "path:", ":1/2/3/4"):
        with pytest.raises(ValueError, match="<path>:<singleprint>"):
            monitoring.parse_path_and_singleprint(bad)
    for parts in (("", "1/2/3/4"), ("path", "")):
        with pytest.raises(ValueError, match="must not be empty"):
            monitoring.path_and_singleprint(*parts)
