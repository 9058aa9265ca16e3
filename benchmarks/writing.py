"""`add_scalar`, from making the writer to the end of `close`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorboardX
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from torch.utils.tensorboard import SummaryWriter as TorchWriter

import bigdl_tb
from benchmarks.report import medians, ratio, show
from benchmarks.services import Services

TAGS = ("Loss", "Throughput", "LearningRate", "Top1Accuracy")
OUR_EVENTS, PEER_EVENTS, PEER_QUEUE = 2_000_000, 40_000, 100_000


class TensorBoardWriter(EventFileWriter):
    """TensorBoard's own writer, fed as leanly as it can be."""

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        event = Event(wall_time=time.time(), step=step)
        event.summary.value.add(tag=tag, simple_value=value)
        self.add_event(event)


PEERS: dict[str, Callable[[str], Any]] = {
    "tensorboardX": partial(tensorboardX.SummaryWriter, max_queue=PEER_QUEUE),
    "torch": partial(TorchWriter, max_queue=PEER_QUEUE),
    "TensorBoard's EventFileWriter": partial(TensorBoardWriter, max_queue_size=PEER_QUEUE),
}


def ours(folder: str) -> bigdl_tb.TrainSummary:
    return bigdl_tb.TrainSummary(folder, "app")


def scalar_rate(
    services: Services, make: Callable[[str], Any], events: int, on_hdfs: bool = False
) -> float:
    with services.folder(on_hdfs) as folder:
        started = time.perf_counter()
        writer = make(folder)
        for step in range(events // len(TAGS)):
            for tag in TAGS:
                writer.add_scalar(tag, step * 0.5, step)
        writer.close()
        return events / (time.perf_counter() - started)


def series_rate(services: Services) -> float:
    steps, values = np.arange(OUR_EVENTS), np.random.default_rng(0).random(OUR_EVENTS)
    with services.folder() as folder:
        started = time.perf_counter()
        with ours(folder) as summary:
            summary.add_series("Loss", values, steps)
        return OUR_EVENTS / (time.perf_counter() - started)


def run(services: Services) -> None:
    works = {
        name: partial(scalar_rate, services, make, PEER_EVENTS) for name, make in PEERS.items()
    }
    works["bigdl_tb"] = partial(scalar_rate, services, ours, OUR_EVENTS)
    works["bigdl_tb.SummaryWriter"] = partial(
        scalar_rate, services, bigdl_tb.SummaryWriter, OUR_EVENTS
    )
    works["bigdl_tb on HDFS"] = partial(scalar_rate, services, ours, OUR_EVENTS, on_hdfs=True)
    works["bigdl_tb, add_series"] = partial(series_rate, services)
    rates = medians(works)
    for name, rate in rates.items():
        show(f"scalars, {name}", rate, "/s")
    best = max(rates[name] for name in PEERS)
    ratio("add_scalar, to the best peer", rates["bigdl_tb"] / best, least=15)
    ratio("SummaryWriter, to the best peer", rates["bigdl_tb.SummaryWriter"] / best, least=15)
    ratio("add_series, to the best peer", rates["bigdl_tb, add_series"] / best, least=200)
    ratio("add_scalar on HDFS, to local", rates["bigdl_tb on HDFS"] / rates["bigdl_tb"], least=0.7)
