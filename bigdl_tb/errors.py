"""What callers can catch."""


class WriteError(OSError):
    """Storage did not take what was logged. The message names the path and the cause."""


class CorruptLogWarning(UserWarning):
    """Damaged bytes were skipped. The message names the file and the offset."""
