"""A folder of its own beside `train`, for steps that have nothing to do with the training loop's.

A resume supersedes every tag in a folder, so such points cannot share one.
"""

import re
from typing import Any

from bigdl_tb.errors import WriteError
from bigdl_tb.format.events import resume_events
from bigdl_tb.run.run import Run
from bigdl_tb.run.spec import RunSpec
from bigdl_tb.storage.location import Location
from bigdl_tb.writer.base import Writer
from bigdl_tb.writer.engine import Engine
from bigdl_tb.writer.patience import Patience
from bigdl_tb.writer.summaries import Summary


class SideLog(Summary):
    def __init__(self, folder: Location, patience: Patience) -> None:
        Writer.__init__(self, Engine(folder, patience))

    def resume(self, step: int) -> None:
        self._engine.put(resume_events(step), 2)

    def store(self, *, close: bool) -> WriteError | None:
        """Flush or close, and return what went wrong. In an outage, only the first call waits."""
        engine = self._engine
        try:
            (engine.close if close else engine.flush)(engine.patience.seconds(last_chance=close))
        except WriteError as error:
            return error
        return None


def open_spec(run: Any) -> RunSpec:
    if not isinstance(run, Run):
        raise TypeError(f"run must be a bigdl_tb.Run, not {type(run).__name__}")
    spec = run._current_spec()
    if spec.closed:
        raise ValueError(f"the run in {run.path} is closed")
    return spec


def folder_name(text: str) -> str:
    """Any text as one name that every store takes, and that no reader mistakes for a log."""
    return re.sub(r"[^\w.=+-]+|(?<=tf)(?=events)", "_", text.strip()).strip(".")[:60] or "_"


def check_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"name must be text, not {type(name).__name__}")
    if not name.strip():
        raise ValueError("name must not be empty")
    return name.strip()
