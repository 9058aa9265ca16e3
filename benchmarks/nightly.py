"""Opening a run on HDFS, logging one day and closing, after few earlier days and after many."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import bigdl_tb
from benchmarks.report import medians, ratio, seconds, show
from benchmarks.services import Services
from bigdl_tb.storage.location import locate

FEW, MANY = 10, 1000
TAGS = [f"tag {n}" for n in range(10)]


def log_day(folder: str, day: int) -> None:
    with bigdl_tb.Run(folder, "a", on_rerun="replace") as run, run.task() as log:
        for tag in TAGS:
            log.add_scalar(tag, day, day)


def make_history(services: Services, folder: str, days: int) -> None:
    """Real runs, on a local disk for speed. Each has a worker's folder of its own, as on Spark."""

    def upload(file: Path) -> None:
        name = str(file.relative_to(local))
        if name.startswith("a/executors/"):
            name = f"a/executors/{next(numbers)}.host.1/{file.name}"
        place = locate(folder) / name
        place.store.put(place.path, [file.read_bytes()])

    numbers = itertools.count()
    with services.folder() as local, ThreadPoolExecutor(4) as pool:
        for day in range(days):
            log_day(local, day)
        list(pool.map(upload, [file for file in Path(local).rglob("*") if file.is_file()]))


def run(services: Services) -> None:
    with services.folder(on_hdfs=True) as top:
        days = itertools.count(MANY)
        for count in (FEW, MANY):
            make_history(services, f"{top}/{count}", count)

        def one_day(count: int, day: int | None = None) -> float:
            return seconds(partial(log_day, f"{top}/{count}", day or next(days)))

        taken = medians({str(count): partial(one_day, count) for count in (FEW, MANY)}, 7)
        for count, each in taken.items():
            show(f"a day, after {int(count):,} earlier ones", each * 1000, "ms")
        show(f"a backfill, in the middle of {MANY:,} days", one_day(MANY, MANY // 2), "s")
        steps = bigdl_tb.read_scalars(f"{top}/{MANY}/a/train", TAGS[0])["step"].to_pylist()
        assert steps == sorted(set(steps))
    ratio(f"a day after {MANY:,}, to one after {FEW}", taken[str(MANY)] / taken[str(FEW)], most=2)
