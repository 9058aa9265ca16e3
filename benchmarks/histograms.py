"""One histogram of a million float32, from the call to the queue."""

from functools import partial

import numpy as np
import tensorboardX

import bigdl_tb
from benchmarks.report import medians, ratio, seconds, show
from benchmarks.services import Services


def run(services: Services) -> None:
    from torch.utils.tensorboard import SummaryWriter

    values = np.random.default_rng(0).normal(size=10**6).astype(np.float32)
    with (
        services.folder() as folder,
        bigdl_tb.TrainSummary(folder, "app") as ours,
        SummaryWriter(folder + "/torch") as torch,
        tensorboardX.SummaryWriter(folder + "/x") as x,
    ):
        writers = {"bigdl_tb": ours, "torch": torch, "tensorboardX": x}
        calls = {name: partial(w.add_histogram, "h", values, 1) for name, w in writers.items()}
        times = medians({name: partial(seconds, call) for name, call in calls.items()}, rounds=25)
    for name, taken in times.items():
        show(f"histogram of 1M float32, {name}", taken * 1000, "ms")
    our, *peers = times.values()
    ratio("histogram of 1M float32, to the best peer", min(peers) / our, least=1.5)
