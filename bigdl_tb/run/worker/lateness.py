"""Whether the run has closed since it was pickled, as it can before a lazy DataFrame's action."""

import contextlib
import threading

from bigdl_tb.run.manifest import load_manifest
from bigdl_tb.run.spec import RunSpec


class ClosedCheck:
    """Reads the run's manifest beside the block's own work, so that it costs no wait."""

    def __init__(self, spec: RunSpec, manifest: str) -> None:
        self._closed = False
        self._thread = threading.Thread(
            target=self._read, args=(spec, manifest), name="bigdl_tb.check", daemon=True
        )
        self._thread.start()

    def is_closed(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return self._closed

    def _read(self, spec: RunSpec, manifest: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # an outage is for the writer to report
            self._closed = load_manifest(spec.folder / manifest).closed
