"""Trains on Spark and HDFS while their processes are killed, and checks what was logged.

A seed fixes the faults' kinds, order, steps and delays. What each one interrupts is up to timing.
"""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos.faults import KINDS
from tests.chaos.trials import DEADLINE_SECONDS, run_trials
from tests.cluster.hdfs import HdfsCluster

LEAST_LANDED = 0.8  # of the faults planned; one that hits nothing is not counted


def parse_args():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, default=20, help="how many (default: %(default)s)")
    add("--faults", type=int, default=30, help="for each seed (default: %(default)s)")
    add("--first-seed", type=int, default=0, help="where to begin (default: %(default)s)")
    add("--deadline", type=int, default=DEADLINE_SECONDS, help="seconds for each seed")
    args = parser.parse_args()
    if min(args.seeds, args.faults, args.deadline) < 1:
        parser.error("--seeds, --faults and --deadline must be 1 or more")
    return args


def describe(faults, pairs):
    kinds = ", ".join(f"{faults[kind]} {kind}" for kind in KINDS)
    return f"{faults.total()} faults ({kinds}; {pairs} pairs)"


def run(args, folder):
    """Print a line for each seed and a total, and return whether all is well."""
    started, faults, acknowledged, passed, sound = time.monotonic(), Counter(), 0, 0, True
    seeds, pairs = range(args.first_seed, args.first_seed + args.seeds), 0
    with HdfsCluster(folder / "hdfs") as hdfs:
        trials = run_trials(
            hdfs, folder, seeds, faults=args.faults, epochs=2, deadline=args.deadline
        )
        try:
            for index, trial in enumerate(trials):
                print(
                    f"{trial.name:<11}{'FAILED' if trial.problems else 'ok':<7}"
                    f"{describe(trial.faults, trial.pairs)}, "
                    f"{trial.acknowledged} events acknowledged, "
                    f"{trial.seconds:.0f} s",
                    *trial.problems,
                    *(f"warning: {text}" for text in trial.warnings),
                    sep="\n    ",
                    flush=True,
                )
                sound &= not trial.problems
                if index:
                    faults += trial.faults
                    pairs += trial.pairs
                    acknowledged += trial.acknowledged
                    passed += not trial.problems
        except (TimeoutError, RuntimeError) as error:
            print(f"FAILED: {error}")
    print(
        f"Total: {passed} of {args.seeds} seeds passed, {describe(faults, pairs)}, "
        f"{acknowledged} events acknowledged, {time.monotonic() - started:.0f} s"
    )
    needed = int(LEAST_LANDED * args.faults * args.seeds)
    enough = faults.total() >= needed and all(faults[kind] for kind in KINDS)
    if not enough:
        print(f"FAILED: {needed} faults must land, and some of every kind")
    return sound and enough and passed == args.seeds


def main():
    args = parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are ended too
    folder = Path(tempfile.mkdtemp(prefix="bigdl_tb-chaos-"))
    print(f"Schedules and logs are in {folder}, which is kept after a failure", flush=True)
    if not run(args, folder):
        sys.exit(1)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
