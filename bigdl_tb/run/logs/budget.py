"""Keeping the driver's calls to shared storage under a rate."""

import time

from bigdl_tb.storage.store import Store

# Other threads of this process use the store too, and must not bring polling to a halt.
_MOST_CHARGED = 50


class Budget:
    """Unused calls are saved for up to a second, so that a small job's flush never waits."""

    def __init__(self, store: Store, calls_per_second: int) -> None:
        self._store = store
        self._rate = calls_per_second
        self._counted = store.calls
        self._paid_until = 0.0

    def pause(self) -> float:
        """How long to wait before the next call."""
        calls, now = self._store.calls, time.monotonic()
        charged, self._counted = min(calls - self._counted, _MOST_CHARGED), calls
        self._paid_until = max(self._paid_until, now - 1) + charged / self._rate
        return self._paid_until - now
