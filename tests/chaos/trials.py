"""One fault-free training, then one for each seed, all on one HDFS and one Spark application."""

import json
import time
import uuid
from collections import Counter
from dataclasses import dataclass

from hdfs_native import Client

from tests.chaos import checks
from tests.chaos.application import Application
from tests.chaos.faults import Injector, schedule
from tests.chaos.ledger import Ledger
from tests.jobs.reference import digits_curves

BATCH_SIZE = 128
DEADLINE_SECONDS = 480


@dataclass
class Trial:
    name: str
    faults: Counter
    pairs: int
    acknowledged: int
    seconds: float
    problems: list
    warnings: list
    summaries: dict


def run_trials(hdfs, folder, seeds, *, faults, epochs, deadline=DEADLINE_SECONDS):
    """Yield each trial, the fault-free one first. A hang raises `TimeoutError`."""
    reference = digits_curves(epochs, BATCH_SIZE)
    steps = len(reference["train", "Loss"])
    flags = ["--log-dir", f"{hdfs.uri}/chaos/{uuid.uuid4().hex}"]
    flags += ["--epochs", str(epochs), "--batch-size", str(BATCH_SIZE)]
    with Application(folder) as application:
        calm = _trial(hdfs, application, folder / "fault-free", flags, [], deadline)
        calm.problems += checks.check_reference(calm.summaries, reference)
        yield calm
        for seed in seeds:
            plan = schedule(seed, faults, steps)
            trial = _trial(hdfs, application, folder / f"seed-{seed}", flags, plan, deadline)
            trial.problems += checks.check_summaries(trial.summaries, calm.summaries)
            yield trial


def _trial(hdfs, application, folder, flags, plan, deadline):
    folder.mkdir()
    (folder / "schedule").write_text("".join(f"{fault}\n" for fault in plan))
    ledger, started = Ledger(folder / "ledger"), time.monotonic()
    injector = Injector(plan, hdfs, application, ledger, lambda: not (folder / "trained").exists())
    application.train(folder, [*flags, "--app-name", folder.name])
    try:
        while not (folder / "outcome").exists():
            application.require_running()
            if time.monotonic() - started > deadline:
                application.log_stacks()
                raise TimeoutError(
                    f"{folder.name} hangs: it is at step {ledger.step} after {deadline} s and "
                    f"the faults {dict(injector.landed)}. The stacks are in {application.log}"
                )
            injector.tick()
            time.sleep(0.005)
    finally:
        hdfs.start()  # whatever is still down

    outcome = json.loads((folder / "outcome").read_text())
    problems = [f"the job failed:\n{outcome['error']}"] if outcome["error"] else []
    # Before the copy is made, since all that it shows as acknowledged must be in the copy.
    acknowledged = ledger.refresh().acknowledged.total()
    if not acknowledged:
        problems.append("nothing was acknowledged")
    logs = f"{flags[1]}/{folder.name}"
    copies = checks.hidden_copies(hdfs, logs)
    problems += checks.check_left_behind(hdfs, copies)
    client = Client(hdfs.uri)
    for copy in copies:  # nothing that was acknowledged may depend on them
        client.delete(copy)
    hdfs.download(logs, folder / "logs")
    problems += checks.check_executors(folder / "logs", ledger)
    return Trial(
        name=folder.name,
        faults=injector.landed,
        pairs=injector.pairs,
        acknowledged=acknowledged,
        seconds=time.monotonic() - started,
        problems=problems,
        warnings=outcome["warnings"],
        summaries=checks.summaries(folder / "logs"),
    )
