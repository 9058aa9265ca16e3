import pytest

from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture(params=["local", "hdfs"])
def log_dir(request, tmp_path):
    return str(tmp_path) if request.param == "local" else request.getfixturevalue("hdfs_dir")
