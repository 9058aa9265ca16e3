"""A job with all that it starts, such as its JVM."""

import contextlib
import os
import signal
import subprocess


@contextlib.contextmanager
def process_group(command, env, output):
    """Runs in the folder of `output`, and prints to that file. The block's end kills the group."""
    with output.open("w") as sink:
        job = subprocess.Popen(
            command, env=env, cwd=output.parent, stdout=sink, stderr=sink, start_new_session=True
        )
    try:
        yield job
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()
