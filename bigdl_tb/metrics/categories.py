"""How often each category occurs: exact up to a limit, and of a bounded size beyond it."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Counts = NDArray[np.int64]

LIMIT = 1000
_GROUPS = 1024
_MAX_NAME = 200  # characters


class Categories(NamedTuple):
    """Past the limit, `counts` are those of Misra and Gries: low by at most 0.1% of the rows."""

    names: list[str]
    counts: Counts
    groups: Counts | None  # only past the limit: the exact rows of each group of names

    @property
    def rows(self) -> int:
        return int((self.counts if self.groups is None else self.groups).sum())

    def grouped(self) -> Counts:
        if self.groups is not None:
            return self.groups
        hashes = np.fromiter(map(zlib.crc32, map(str.encode, self.names)), np.int64)
        return np.bincount(hashes % _GROUPS, self.counts, _GROUPS).astype(np.int64)


def categories_of(column: pa.Array) -> Categories:
    found = pc.value_counts(column)
    names = found.field("values").cast(pa.large_string()).to_pylist()
    names = [name if len(name) <= _MAX_NAME else _shortened(name) for name in names]
    return _limited(Categories(names, found.field("counts").to_numpy(), None))


def merged(states: Sequence[Any]) -> Categories:
    parts, total = list(map(Categories._make, states)), Counter[str]()
    for part in parts:
        total.update(dict(zip(part.names, part.counts.tolist(), strict=True)))
    is_exact = all(part.groups is None for part in parts)
    groups = None if is_exact else np.sum([part.grouped() for part in parts], axis=0)
    names = sorted(total)
    return _limited(Categories(names, np.array([total[name] for name in names], np.int64), groups))


def aligned(first: Categories, second: Categories) -> tuple[Counts, Counts]:
    """The rows of each in the same categories, or else in the same groups."""
    if first.groups is not None or second.groups is not None:
        return first.grouped(), second.grouped()
    a, b = (dict(zip(each.names, each.counts.tolist(), strict=True)) for each in (first, second))
    names = sorted(a | b)
    return np.array([a.get(n, 0) for n in names]), np.array([b.get(n, 0) for n in names])


def _limited(found: Categories) -> Categories:
    if len(found.names) <= LIMIT:
        return found
    counts = found.counts - np.partition(found.counts, -LIMIT - 1)[-LIMIT - 1]
    kept = np.flatnonzero(counts > 0)
    return Categories([found.names[place] for place in kept], counts[kept], found.grouped())


def _shortened(name: str) -> str:
    return f"{name[:_MAX_NAME]}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"
