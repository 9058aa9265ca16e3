"""What all public writers have in common."""

import weakref
from typing import TypeVar

from bigdl_tb.writer.engine import Engine
from bigdl_tb.writer.queue import Stats

W = TypeVar("W", bound="Writer")


class Writer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # A writer that is dropped without close() still writes its events, and ends its thread.
        weakref.finalize(self, engine.hurry, close=True).atexit = False

    @property
    def stats(self) -> Stats:
        """`written`, `dropped`, `retries` and `queued`, in this process."""
        return self._engine.stats

    def flush(self) -> None:
        """Return once all that was logged is in storage, or raise `WriteError` at the deadline."""
        self._engine.flush()

    def close(self) -> None:
        """Flush, and refuse further events. Closing again does nothing."""
        self._engine.close()

    def __enter__(self: W) -> W:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError(
            f"a {type(self).__name__} stays in the process that made it: "
            "to log from Spark tasks, use bigdl_tb.Run and run.task()"
        )
