"""Trains a small neural network on Spark, and logs it for TensorBoard.

    spark-submit --properties-file conf/spark-defaults.conf jobs/train_classifier.py --log-dir logs

Each step is one Spark job. Executors compute gradients on their rows of the batch, and log
their loss. The driver updates the weights, while bigdl_tb merges the logs into one curve.
"""

import argparse
import math
import os
import shlex
import sys
import time
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pyspark.sql import SparkSession
from tqdm import tqdm

import bigdl_tb
from csv_table import DataError
from training_data import Dataset, Shard, distribute, read_examples

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Weights = dict[str, Floats]

HIDDEN_UNITS = 64
MOMENTUM = 0.9
DECAY_PER_EPOCH = 0.9


def initial_weights(features: int, classes: int, seed: int) -> Weights:
    random = np.random.default_rng(seed)
    return {
        "hidden/weight": random.normal(0, features**-0.5, (features, HIDDEN_UNITS)),
        "hidden/bias": np.zeros(HIDDEN_UNITS),
        "output/weight": random.normal(0, HIDDEN_UNITS**-0.5, (HIDDEN_UNITS, classes)),
        "output/bias": np.zeros(classes),
    }


def forward(weights: Weights, x: Floats) -> tuple[Floats, Floats]:
    """Return the hidden layer, and the log-probability of each class."""
    hidden = np.maximum(x @ weights["hidden/weight"] + weights["hidden/bias"], 0)
    scores = hidden @ weights["output/weight"] + weights["output/bias"]
    return hidden, scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)


def select(shard: Shard, wanted: Ints) -> tuple[Floats, Ints]:
    ids, x, y = shard
    mine = np.isin(ids, wanted)
    return x[mine], y[mine]


def gradients(
    shard: Shard, *, run: bigdl_tb.Run, parts: int, step: int, weights: Weights, batch: Ints
) -> Weights:
    """On an executor: log this shard's loss, and return its share of the batch's gradient."""
    # With `parts`, a point is written as soon as that many partitions have logged its step.
    with run.task(parts=parts) as log:
        x, y = select(shard, batch)
        hidden, log_p = forward(weights, x)
        losses = -log_p[np.arange(len(y)), y]
        # The weight makes the merged point the mean over rows, however unevenly they are spread.
        log.add_scalar("Loss", losses.sum() / max(len(y), 1), step, weight=len(y))

        d_scores = np.exp(log_p)
        d_scores[np.arange(len(y)), y] -= 1
        d_scores /= len(batch)
        d_hidden = (d_scores @ weights["output/weight"].T) * (hidden > 0)
        return {
            "hidden/weight": x.T @ d_hidden,
            "hidden/bias": d_hidden.sum(axis=0),
            "output/weight": hidden.T @ d_scores,
            "output/bias": d_scores.sum(axis=0),
        }


def validate(
    shard: Shard, *, run: bigdl_tb.Run, parts: int, step: int, weights: Weights, held_out: Ints
) -> int:
    """On an executor: log how this shard's held-out rows fare, and count those it gets right."""
    with run.task("validation", parts=parts) as log:
        x, y = select(shard, held_out)
        _, log_p = forward(weights, x)
        hits = np.argsort(-log_p, axis=1) == y[:, None]
        totals = {
            "Top1Accuracy": hits[:, :1].sum(),
            "Top5Accuracy": hits[:, :5].sum(),
            "Loss": -log_p[np.arange(len(y)), y].sum(),
        }
        for tag, total in totals.items():
            log.add_scalar(tag, total / max(len(y), 1), step, weight=len(y))
        return int(totals["Top1Accuracy"])


def log_parameters(run: bigdl_tb.Run, weights: Weights, gradient: Weights, step: int) -> None:
    """Log histograms under BigDL's names, such as hidden/weight and hidden/gradWeight."""
    for name, values in weights.items():
        layer, kind = name.split("/")
        run.train.add_histogram(name, values, step)
        run.train.add_histogram(f"{layer}/grad{kind.title()}", gradient[name], step)


def is_due(run: bigdl_tb.Run, name: str, step: int, epoch: int) -> bool:
    trigger = run.train.get_summary_trigger(name)
    return trigger is not None and trigger(step=step, epoch=epoch)


def progress_bar(steps: int) -> tqdm:
    # spark-submit gives Python a pipe for its output, so ask where spark-submit's own goes.
    parent_output = os.path.realpath(f"/proc/{os.getppid()}/fd/1")
    terminal = sys.stderr.isatty() or parent_output.startswith(("/dev/pts/", "/dev/tty"))
    return tqdm(total=steps, unit="step", ncols=80, disable=not terminal)


def train(run: bigdl_tb.Run, data: Dataset, args: argparse.Namespace) -> float:
    """On the driver: run SGD with momentum, and return the last accuracy on held-out rows."""
    run.train.set_summary_trigger("LearningRate", bigdl_tb.SeveralIteration(1))
    run.train.set_summary_trigger("Parameters", bigdl_tb.SeveralIteration(args.histogram_every))
    weights = initial_weights(data.features, len(data.classes), args.seed)
    velocity = {name: np.zeros_like(values) for name, values in weights.items()}
    parts = data.shards.getNumPartitions()
    steps_per_epoch = math.ceil(len(data.train_ids) / args.batch_size)
    step, accuracy = 0, 0.0

    with progress_bar(args.epochs * steps_per_epoch) as bar:
        for epoch in range(1, args.epochs + 1):
            # No random state is carried along, so a step's batch is the same in every run.
            order = np.random.default_rng([args.seed, epoch]).permutation(data.train_ids)
            rate = args.learning_rate * DECAY_PER_EPOCH ** (epoch - 1)
            for batch in np.array_split(order, steps_per_epoch):
                step += 1
                started = time.perf_counter()
                task = partial(
                    gradients, run=run, parts=parts, step=step, weights=weights, batch=batch
                )
                shares = data.shards.map(task).collect()
                gradient = {name: np.sum([s[name] for s in shares], axis=0) for name in weights}
                velocity = {name: MOMENTUM * velocity[name] + gradient[name] for name in weights}
                weights = {name: weights[name] - rate * velocity[name] for name in weights}

                seconds = time.perf_counter() - started
                run.train.add_scalar("Throughput", len(batch) / seconds, step)
                if is_due(run, "LearningRate", step, epoch):
                    run.train.add_scalar("LearningRate", rate, step)
                if is_due(run, "Parameters", step, epoch):
                    log_parameters(run, weights, gradient, step)
                bar.update()

            held_out = data.held_out_ids
            check = partial(
                validate, run=run, parts=parts, step=step, weights=weights, held_out=held_out
            )
            accuracy = sum(data.shards.map(check).collect()) / len(held_out)
            bar.write(f"Epoch {epoch}/{args.epochs}: Top1Accuracy {accuracy:.4f}")
    return accuracy


def parse_args(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--log-dir", help="a folder or URI (default: the Spark setting spark.bigdl_tb.logDir)")
    add("--app-name", default="classifier", help="the run's folder (default: %(default)s)")
    add("--on-error", choices=["warn", "raise"], default="warn", help="if log storage fails")
    add("--data", help="Parquet, or a .csv or .tsv file (default: scikit-learn's digits)")
    add("--label", default="label", help="the column to predict (default: %(default)s)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a CSV file's decimal mark")
    add("--encoding", default="utf-8-sig", help="a CSV file's encoding (default: UTF-8)")
    add("--epochs", type=int, default=6, help="passes over the data (default: %(default)s)")
    add("--batch-size", type=int, default=128, help="most rows in a step (default: %(default)s)")
    add("--learning-rate", type=float, default=0.1, help="in epoch 1 (default: %(default)s)")
    add("--partitions", type=int, default=2, help="tasks in a step (default: %(default)s)")
    add("--histogram-every", type=int, default=5, help="in steps (default: %(default)s)")
    add("--seed", type=int, default=0, help="for weights and batches (default: %(default)s)")
    args = parser.parse_args(argv)
    for name in ("epochs", "batch_size", "learning_rate", "partitions", "histogram_every"):
        if not 0 < getattr(args, name) < math.inf:
            parser.error(f"--{name.replace('_', '-')} must be above 0")
    if args.seed < 0:
        parser.error("--seed must be 0 or more")
    return args


def main() -> None:
    args = parse_args()
    with SparkSession.builder.appName(args.app_name).getOrCreate() as spark:
        try:
            examples = read_examples(
                spark, args.data, args.label, decimal=args.decimal, encoding=args.encoding
            )
            data = distribute(examples, args.partitions, args.seed)
        except DataError as error:
            sys.exit(f"Cannot train on {args.data}: {error}")
        try:
            run = bigdl_tb.Run(args.log_dir, args.app_name, on_error=args.on_error)
        except (ValueError, OSError) as error:
            sys.exit(f"Cannot log: {error}")
        print(
            f"Training on {len(data.train_ids)} rows of {data.features} features in "
            f"{len(data.classes)} classes, with {len(data.held_out_ids)} more held out"
        )
        with run:
            train(run, data, args)
    print(f"View the logs with:\n  bigdl-tb serve {shlex.quote(str(run.path))}")


if __name__ == "__main__":
    main()
