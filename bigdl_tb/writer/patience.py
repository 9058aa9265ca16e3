"""How long callers wait for storage."""

from bigdl_tb.format.checks import check_positive

DEFAULT_TIMEOUT_MILLIS = 30_000


class Patience:
    """One deadline for each outage, shared by all that a run waits for in one process.

    Once a wait has run out, later ones do not wait until whatever was stuck has got through.
    """

    def __init__(self, timeout_millis: int = DEFAULT_TIMEOUT_MILLIS) -> None:
        self.timeout_seconds = check_positive(timeout_millis, "timeout_millis") / 1000
        self._stuck: set[int] = set()

    def seconds(self, *, last_chance: bool = False) -> float:
        """`last_chance` allows for one more try, in case storage has just come back."""
        if not self._stuck:
            return self.timeout_seconds
        return min(2.0, self.timeout_seconds / 4) if last_chance else 0.0

    def ran_out(self, waiter: object) -> None:
        self._stuck.add(id(waiter))

    def recovered(self, waiter: object) -> None:
        self._stuck.discard(id(waiter))
