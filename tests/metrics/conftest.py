from tests.run.conftest import log_dir  # noqa: F401
