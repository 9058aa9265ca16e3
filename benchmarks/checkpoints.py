"""Saving 256 MB in 16 arrays to a local disk."""

import os
from functools import partial

import numpy as np

import bigdl_tb
from benchmarks.report import medians, ratio, seconds, show
from benchmarks.services import Services


def run(services: Services) -> None:
    random = np.random.default_rng(0)
    arrays = {f"layer{n}": random.random(4_000_000, np.float32) for n in range(16)}

    def plain() -> float:
        def write() -> None:
            with open(f"{folder}/plain", "wb") as file:
                file.writelines(arrays.values())
                file.flush()
                os.fsync(file.fileno())  # as a save does

        with services.folder() as folder:
            os.mkdir(folder)
            return seconds(write)

    def save(background: bool) -> float:
        with services.folder() as folder, bigdl_tb.Checkpoints(folder) as checkpoints:
            return seconds(partial(checkpoints.save, 1, arrays, background=background))

    def copy() -> float:
        copies: list[object] = []  # freed after the clock has stopped
        return seconds(lambda: copies.extend(array.copy() for array in arrays.values()))

    works = {
        "plain write": plain,
        "save": partial(save, False),
        "copy of the arrays": copy,
        "background save, held up": partial(save, True),
    }
    times = medians(works, rounds=9)
    for name, taken in times.items():
        show(f"256 MB, {name}", taken * 1000, "ms")
    written, saved, copied, held = times.values()
    ratio("save, to a plain write", saved / written, most=1.3)
    ratio("background save, to a copy", held / copied, most=1.5)
