"""Timing, and the table that the benchmarks print."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

missed: list[str] = []


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(works: Mapping[str, Callable[[], float]], rounds: int = 5) -> dict[str, float]:
    """Takes turns, so that a slow minute on the machine touches all alike."""
    taken = [[work() for work in works.values()] for _ in range(rounds)]
    return dict(zip(works, map(statistics.median, zip(*taken, strict=True)), strict=True))


def show(name: str, value: float, unit: str) -> None:
    print(f"  {name:<62}{value:>14,.{0 if value >= 1000 else 2}f} {unit}", flush=True)


def show_stolen(before: Any, after: Any) -> None:
    """On a shared host, other guests slow most what needs both cores, such as HDFS."""
    user, system, stolen = (
        getattr(after, name, 0) - getattr(before, name, 0) for name in ("user", "system", "steal")
    )
    show("CPU time that the host gave to others", 100 * stolen / (user + system + stolen), "%")


def ratio(
    name: str, value: float, *, least: float | None = None, most: float | None = None
) -> None:
    met = (least is None or value >= least) and (most is None or value <= most)
    target = f"at least {least:g}" if least is not None else f"at most {most:g}"
    print(f"  {name:<62}{value:>14,.3f} x  ({target}{'' if met else ': MISSED'})", flush=True)
    if not met:
        missed.append(name)
