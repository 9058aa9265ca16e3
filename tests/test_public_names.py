from pathlib import Path

import bigdl_tb


def test_every_public_name_loads_and_is_documented():
    reference = (Path(__file__).parents[1] / "docs/api.md").read_text()
    for name in bigdl_tb.__all__:
        assert getattr(bigdl_tb, name)
        assert f"`{name}" in reference
