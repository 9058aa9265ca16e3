"""A server process that outlives its starter, and is found again by its pid file."""

import contextlib
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil


class Server:
    """One process, with `<name>.pid` and `<name>.log` in `folder`."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._pid_file = folder / f"{name}.pid"
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._find() is not None

    @property
    def started(self) -> bool:
        """Whether it was started and not killed since, and so ought to be running."""
        return self._pid_file.exists()

    def start(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        """Start it, unless it is running."""
        if self.running:
            return
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                env=env,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._pid_file.write_text(str(self._child.pid))

    def send(self, number: signal.Signals) -> None:
        process = self._find()
        if process is None:
            raise RuntimeError(f"{self.name} is not running")
        process.send_signal(number)

    def kill(self) -> bool:
        """End it with SIGKILL, and wait until its ports are free. Return whether it was running."""
        if process := self._find():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
                # A JVM's first thread turns zombie while the others still hold its sockets.
                while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                    time.sleep(0.02)
        if self._child is not None:
            self._child.wait()
            self._child = None
        self._pid_file.unlink(missing_ok=True)
        return process is not None

    def log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-30:])

    def _find(self) -> psutil.Process | None:
        try:
            process = psutil.Process(int(self._pid_file.read_text()))
            # Pids are reused, so a stale file must not name a stranger's process.
            ours = process.status() != psutil.STATUS_ZOMBIE and self.log.parent.samefile(
                process.cwd()
            )
        except (FileNotFoundError, psutil.Error):
            return None
        return process if ours else None
