"""Runs the examples in the docs, so that they cannot go stale."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def recipe(page, heading):
    """The first Python block below a heading. `page` is in docs/, or else at the top."""
    path = next(path for path in (ROOT / "docs" / page, ROOT / page) if path.is_file())
    pattern = rf"^#+ {re.escape(heading.lstrip('# '))}\n.*?^```python\n(.*?)^```"
    return re.search(pattern, path.read_text(), re.DOTALL | re.MULTILINE)[1]


def run_recipe(page, heading, **names):
    """Returns the block's globals. As in a script, its functions pickle by value."""
    names["__name__"] = "__main__"
    exec(compile(recipe(page, heading), f"{page}: {heading}", "exec"), names)
    return names
