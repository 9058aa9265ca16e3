import pytest
from click.testing import CliRunner

from bigdl_tb.cli.main import main


@pytest.fixture
def cli():
    runner = CliRunner()
    runner.mix_stderr = False  # for click 8.1

    def run(*args, status=0):
        result = runner.invoke(main, list(map(str, args)), catch_exceptions=False)
        assert status in (None, result.exit_code), result.stdout + result.stderr
        return result

    return run
