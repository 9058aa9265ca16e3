"""The fixture `bigdl_run`. pytest loads this in every session, so it imports nothing heavy."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from bigdl_tb.run.run import Run


@pytest.fixture
def bigdl_run(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Run"]:
    """A `Run` in a temporary folder. Assert on `bigdl_run.train.read_scalar(tag)`."""
    from bigdl_tb.run.run import Run

    with Run(tmp_path_factory.mktemp("bigdl_tb"), "test", on_error="raise") as run:
        yield run
