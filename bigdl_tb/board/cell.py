"""Output for a notebook's cell, with no dependency on IPython."""

import importlib
import sys
from typing import Any


class Output(str):
    """Text, with a richer form that a notebook shows at once, even from the middle of a cell."""

    _forms: dict[str, str]
    _shown_in: int | None = None

    @classmethod
    def shown(cls, text: str, forms: dict[str, str]) -> "Output":
        """`forms` are by MIME type."""
        output = cls(text)
        output._forms = forms
        if hasattr(_shell(), "kernel"):
            output._ipython_display_()
        return output

    def _ipython_display_(self) -> None:
        # As the value of the cell that made it, it would appear twice.
        if self._shown_in != (cell := _shell().execution_count):
            self._shown_in = cell
            importlib.import_module("IPython.display").display(self._forms, raw=True)

    def _repr_html_(self) -> str:
        """For notebooks that are not built on IPython."""
        return self._forms.get("text/html", str(self))


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()
