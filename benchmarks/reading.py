"""Reading every scalar of a folder, with checksums."""

import contextlib
import io
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import grpc
import numpy as np
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.data.proto.data_provider_pb2 import ListScalarsRequest
from tensorboard.data.proto.data_provider_pb2_grpc import TensorBoardDataProviderStub
from tensorboard_data_server import server_binary

import bigdl_tb
from benchmarks.report import medians, ratio, seconds, show
from benchmarks.services import Services
from bigdl_tb.format.framing import frame
from bigdl_tb.format.histogram import Histogram

TAGS = 4
MIXED_SCALARS = 500_000


def write_scalars(
    folder: str, count: int, tags: int = TAGS, extra: Event | None = None, every: int = 100
) -> None:
    values = np.random.default_rng(0).random(count).tolist()
    names = [f"layer{n}/loss" if tags > TAGS else "Loss" + "x" * n for n in range(tags)]
    with bigdl_tb.TrainSummary(folder, "app") as summary:
        for index, value in enumerate(values):
            summary.add_scalar(names[index % tags], value, index // tags)
            if extra and not index % every:
                summary._engine.put(frame(extra.SerializeToString()), 1)


def ours(folder: str, count: int) -> None:
    assert bigdl_tb.read_scalars(folder).num_rows == count


def accumulator(folder: str, count: int) -> None:
    loaded = EventAccumulator(f"{folder}/app/train", {"scalars": 0}).Reload()
    assert sum(len(loaded.Scalars(tag)) for tag in loaded.Tags()["scalars"]) == count


def rust_server(folder: str, count: int) -> float:
    """From its start until it lists the last step; no point is sent to Python."""
    port_file = Path(folder, "port")
    port_file.unlink(missing_ok=True)
    command = [server_binary(), f"--logdir={folder}", "--host=127.0.0.1", "--port=0", "--checksum"]
    command += [f"--port-file={port_file}", "--samples-per-plugin=scalars=all", "--reload=once"]
    request = ListScalarsRequest(plugin_filter={"plugin_name": "scalars"})
    started = time.perf_counter()
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as server,
        contextlib.ExitStack() as end,
    ):
        end.callback(server.kill)
        while not (port_file.exists() and port_file.read_text().endswith("\n")):
            time.sleep(0.002)
        address = f"127.0.0.1:{int(port_file.read_text())}"
        channel = end.enter_context(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        while True:
            runs = TensorBoardDataProviderStub(channel).ListScalars(request).runs
            if sum(tag.metadata.max_step + 1 for run in runs for tag in run.tags) == count:
                return time.perf_counter() - started
            time.sleep(0.01)


def _timed(read: Callable[[str, int], None], folder: str, count: int) -> Callable[[], float]:
    return partial(seconds, partial(read, folder, count))


def _mixtures() -> dict[str, dict[str, object]]:
    random, histogram, png = np.random.default_rng(0), Event(wall_time=1), io.BytesIO()
    histogram.summary.value.add().ParseFromString(
        Histogram.of(random.normal(size=9999)).to_value("h")
    )
    Image.fromarray(random.integers(0, 256, (64, 64, 3), np.uint8)).save(png, "PNG")
    picture = {"width": 64, "height": 64, "encoded_image_string": png.getvalue()}
    image = Event(wall_time=1, summary={"value": [{"tag": "i", "image": picture}]})
    return {
        "histograms": {"extra": histogram},
        "images": {"extra": image, "every": 500},
        "5,000 tags": {"tags": 5000},
    }


def run(services: Services) -> None:
    with services.folder() as folder, services.folder() as larger:
        write_scalars(folder, 10**6)
        write_scalars(larger, 10**7)
        os.sync()
        times = medians(
            {
                "bigdl_tb": _timed(ours, folder, 10**6),
                "bigdl_tb, ten times the data": _timed(ours, larger, 10**7),
                "TensorBoard's Rust server": partial(rust_server, folder, 10**6),
            }
        )
        times["EventAccumulator"] = _timed(accumulator, folder, 10**6)()
    for name, taken in times.items():
        show(f"read 1M scalars, {name}", taken, "s")
    our, tenfold, rust, python = times.values()
    ratio("read 1M scalars, to EventAccumulator", python / our, least=30)
    ratio("read 1M scalars, to the Rust server", rust / our, least=2)
    ratio("time for ten times the data", tenfold / our, most=12)
    for name, mixture in _mixtures().items():
        with services.folder() as folder:
            write_scalars(folder, MIXED_SCALARS, **mixture)
            our = medians({name: _timed(ours, folder, MIXED_SCALARS)})[name]
            python = _timed(accumulator, folder, MIXED_SCALARS)()
        ratio(f"read 500,000 scalars with {name}, to EventAccumulator", python / our, least=8)
