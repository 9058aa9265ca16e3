import ast
from pathlib import Path

import bigdl_tb

LAYERS = [
    {"errors"},
    {"format"},
    {"storage"},
    {"writer", "reader"},
    {"checkpoint"},
    {"monitoring"},
    {"run"},
    {"spark"},
    {"board"},
    {"cli", "pytest_plugin"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
PACKAGE = Path(bigdl_tb.__file__).parent


def test_imports_point_down():
    upward = []
    for file in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("__*.py")):
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            ours = isinstance(node, ast.ImportFrom) and node.module.startswith("bigdl_tb.")
            if ours and HEIGHT[node.module.split(".")[1]] > HEIGHT[layer]:
                upward.append(f"{file} imports {node.module}")
    assert upward == []


def test_every_public_name_loads_and_is_documented():
    reference = (Path(__file__).parents[1] / "docs/api.md").read_text()
    for name in bigdl_tb.__all__:
        assert getattr(bigdl_tb, name)
        assert f"`{name}" in reference
