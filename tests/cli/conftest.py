import pytest
from click.testing import CliRunner

from bigdl_tb.cli.main import main


@pytest.fixture
def cli():
    def run(*args, status=0):
        result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        return result

    return run
