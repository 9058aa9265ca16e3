"""One step's partial values, from any number of attempts, into one point."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from bigdl_tb.format.histogram import Histogram, exact_sum
from bigdl_tb.format.records import HISTOGRAM, State
from bigdl_tb.format.scalars import scalar_value

Slot = tuple[str | None, int | str]  # dataset and share
Stage = tuple[float, int]  # the SparkContext and its stage id


@dataclass(slots=True, eq=False)
class Block:
    slot: Slot
    attempt: tuple[float, int]
    stage: Stage | None
    partition: int | None
    parts: int | None
    state: State = "open"
    records: int = 0
    taken_for_killed: bool = False  # some point has left it out for that
    # While it is open: the lowest and highest step of each tag.
    spans: dict[str, list[int]] = field(default_factory=dict)
    # While it is open: by tag, the step from which a later attempt has taken over.
    replaced_from: dict[str, int] = field(default_factory=dict)

    @property
    def counts(self) -> bool:
        return self.parts is not None if self.state == "open" else self.state != "failed"

    def replaced_at(self, tag: str, step: int) -> bool:
        replaced = self.state == "open" and step >= self.replaced_from.get(tag, math.inf)
        self.taken_for_killed |= replaced
        return replaced


class Part(NamedTuple):
    block: Block
    number: int  # of values
    weight: float
    value: Any
    time: float


class Point(NamedTuple):
    summary: str
    tag: str
    step: int
    value: Any  # a float or a Histogram
    wall_time: float
    slots: int

    def encode(self) -> bytes:
        """A serialized `Summary.Value`."""
        if isinstance(self.value, Histogram):
            return self.value.to_value(self.tag)
        return scalar_value(self.tag, self.value)


def fold(how: str, values: list[Any]) -> Any:
    """Join partial values. A mean's are its weighted sums."""
    if how == HISTOGRAM:
        return Histogram.merge(values)
    if how in ("mean", "sum"):
        return exact_sum(values)
    return math.nan if any(map(math.isnan, values)) else (min if how == "min" else max)(values)


def reduce_parts(how: str, parts: list[Part]) -> Any:
    """The value of some parts; None if they have no weight."""
    parts = [part for part in parts if part.number]
    if not parts:
        return None
    value = fold(how, [part.value for part in parts])
    return value / exact_sum([part.weight for part in parts]) if how == "mean" else value


def choose(how: str, parts: list[Part], warn: Callable[[str, str], None]) -> list[list[Part]]:
    """For each slot, the parts of the one attempt that counts."""
    slots: dict[Slot, dict[Hashable, list[Part]]] = defaultdict(lambda: defaultdict(list))
    for part in parts:
        if part.block.counts:
            slots[part.block.slot][part.block.attempt].append(part)
    chosen = []
    for attempts in slots.values():
        candidates = list(attempts.values())
        if len(candidates) > 1:
            # An attempt that never ended, and has a successor, was killed.
            latest = max(candidate[0].block.attempt for candidate in candidates)
            candidates = [c for c in candidates if c[0].block.attempt == latest or _survives(c)]
            _compare_attempts(how, candidates, warn)
        chosen.append(candidates[0] if len(candidates) == 1 else max(candidates, key=_rank))
    _look_for_renumbering(parts, warn)
    return chosen


def _survives(attempt: list[Part]) -> bool:
    still_open = [part.block for part in attempt if part.block.state == "open"]
    for block in still_open:
        block.taken_for_killed = True
    return not still_open


def _whole(attempt: list[Part]) -> bool:
    return all(part.block.state == "ok" for part in attempt)


def _rank(attempt: list[Part]) -> tuple[int, bool, tuple[float, int]]:
    closed_early = any(part.block.state == "closed" for part in attempt)
    return sum(part.number for part in attempt), not closed_early, attempt[0].block.attempt


def _compare_attempts(
    how: str, attempts: list[list[Part]], warn: Callable[[str, str], None]
) -> None:
    best = max(attempts, key=_rank)
    winner = best[0].block
    for other in attempts:
        block = other[0].block
        if block.stage == winner.stage:
            if block.partition != winner.partition:
                warn(
                    "shared key",
                    f"partitions {block.partition} and {winner.partition} of one stage share "
                    f"the key {block.slot[1]!r}, and only one of them counts",
                )
        elif _whole(other) and _whole(best) and not _agree(how, other, best):
            warn(
                "stages",
                f"two stages disagree on slot {block.slot[1]!r}, and only one of them counts. "
                "Pass dataset= if they are different data, or key= if a union or coalesce "
                "has renumbered the partitions",
            )


def _agree(how: str, first: list[Part], second: list[Part]) -> bool:
    a, b = reduce_parts(how, first), reduce_parts(how, second)
    if a is None or b is None:
        return a is b
    if how == HISTOGRAM:
        return bool(a.to_json()[:2] == b.to_json()[:2])
    return math.isclose(a, b, rel_tol=1e-6) or (math.isnan(a) and math.isnan(b))


def _look_for_renumbering(parts: list[Part], warn: Callable[[str, str], None]) -> None:
    """A union computes the same partitions again, under numbers that are all moved alike."""
    stages: dict[tuple[str | None, Stage], set[int]] = defaultdict(set)
    for block, *_ in parts:
        if block.stage and block.state == "ok" and block.slot[1] == block.partition:
            stages[block.slot[0], block.stage].add(block.partition)
    if len(stages) < 2:
        return
    shapes = {
        (dataset, min(numbers), frozenset(n - min(numbers) for n in numbers))
        for (dataset, _), numbers in stages.items()
        if len(numbers) > 1
    }
    if any(a[0] == b[0] and a[2] == b[2] for a, b in combinations(shapes, 2)):
        warn(
            "stages",
            "two stages logged as many partitions under different numbers, and may be counted "
            "twice. Pass key= if a union has renumbered the partitions",
        )
