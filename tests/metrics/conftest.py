import pytest

import bigdl_tb as tb
from tests.run.conftest import log_dir  # noqa: F401


@pytest.fixture
def run(tmp_path):
    with tb.Run(tmp_path, "app") as run:
        yield run
